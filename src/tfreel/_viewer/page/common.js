// The address holds the state. Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");

export function element(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "circle", "line", "text", "title"].includes(tag);
  const node = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const state = (key) => new URLSearchParams(location.search).get(key) ?? "";

export function setState(changes, { quietly = false } = {}) {
  const query = new URLSearchParams(location.search);
  for (const [key, value] of Object.entries(changes)) {
    if (value === "") query.delete(key);
    else query.set(key, value);
  }
  history[quietly ? "replaceState" : "pushState"](null, "", `?${query}`);
  if (!quietly) dispatchEvent(new Event("popstate"));
}

export const toggleOverlays = () => setState({ plain: state("plain") ? "" : 1 });

export async function ask(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`);
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { span: answer.span });
  return answer;
}

// Naming the classes can take a pass over the data, so it waits until they are wanted.
let classes;
export function classNames() {
  classes ??= ask("classes").then((names) => {
    byId("classes").append(...names.slice(0, 5000).map((value) => element("option", { value })));
    return names;
  });
  return classes;
}

export function tell(message) {
  byId("message").textContent = message;
  byId("message").hidden = !message;
}

export function valueText(value) {
  if (value === null || value === undefined) return "missing";
  if (Array.isArray(value)) return `[${value.map(valueText).join(", ")}]`;
  if (typeof value !== "object") return String(value);
  const what = value.format ? `${value.format} ${value.height}x${value.width}` : value.base64 ?? `${value.starts}…`;
  return `${number(value.bytes)} bytes: ${what}`;
}

// `explain` is told why a record with sound checksums still cannot be drawn.
export function picture(index, size, { fault, explain, lazy = false, className = "" } = {}) {
  const frame = element("div", { class: `frame ${className}` });
  if (fault) {
    frame.append("damaged");
    return frame;
  }
  const query = { size, shape: state("shape"), bands: state("bands"), plain: state("plain") };
  const onerror = () => {
    frame.replaceChildren("cannot be drawn");
    frame.parentElement?.classList.add("damaged");
    if (explain) ask(`pictures/${index}`, query).catch((error) => explain(error.message));
  };
  const src = `api/pictures/${index}?${new URLSearchParams(query)}`;
  frame.append(element("img", { alt: "", loading: lazy ? "lazy" : "eager", onerror, src }));
  return frame;
}
