// A histogram of each column, and a confusion matrix. A click shows the records behind a count.

import { narrow } from "./columns.js";
import { ask, element, number, setState, state } from "./common.js";

const FILTERS = ["split", "class", "name", "where"];
const short = (value) => String(Number(value.toPrecision(4)));

function bar([text, count, where], className, ...children) {
  const title = `${text}: ${number(count)}`;
  return element("button", { class: className, title, "aria-label": title, onclick: () => narrow(where) }, ...children);
}

function histogram({ name, bars, hasBins, others, missing, mean }) {
  const share = (count) => `${count && Math.max(1.5, (100 * count) / Math.max(...bars.map((own) => own[1])))}%`;
  const body = hasBins
    ? [
      element("div", { class: "bins" }, ...bars.map((own) => bar(own, "bin", element("span", { style: { height: share(own[1]) } })))),
      element("div", { class: "ends detail" },
        element("span", {}, bars[0]?.[0].split(" to ")[0]),
        element("span", {}, `mean ${short(mean)}`),
        element("span", {}, bars.at(-1)?.[0].split(" to ")[1])),
    ]
    : bars.map((own) => bar(own, "value",
      element("span", { class: "line" }, own[0]),
      element("span", {}, element("span", { class: "fill", style: { width: share(own[1]) } })),
      element("span", { class: "faint" }, number(own[1]))));
  return element("section", { class: "histogram", "data-column": name },
    element("h2", { class: "line" }, name),
    ...body,
    others > 0 && element("p", { class: "detail" }, `${number(others)} rarer values are not shown.`),
    missing ? bar(missing, "missing", `${number(missing[1])} missing`) : null);
}

function matrix({ pair, choices, classes, hidden, counts, conditions, compared, wrong, whereWrong }) {
  const chooser = (key, side) => {
    const options = choices.map((value) => element("option", { value }, value));
    const select = element("select", { "aria-label": key, onchange: () => setState({ [key]: select.value }) }, ...options);
    return Object.assign(select, { value: pair[side] });
  };
  // Mistakes have a scale of their own, or the diagonal would drown them.
  const most = (isRight) => Math.max(1, ...counts.flatMap((row, y) => row.filter((_, x) => (x === y) === isRight)));
  const scales = { true: most(true), false: most(false) };
  const cell = (count, y, x) => {
    if (!count) return element("td");
    const own = bar([`${pair[0]} ${classes[y]}, ${pair[1]} ${classes[x]}`, count, `${conditions[0][y]} and ${conditions[1][x]}`], "cell", number(count));
    own.style.background = `color-mix(in srgb, var(${x === y ? "--accent" : "--alarm"}) ${8 + (42 * count) / scales[x === y]}%, var(--card))`;
    return element("td", {}, own);
  };
  const heading = (name, scope) => element("th", { scope, title: name }, element("span", { class: "line" }, name));
  const share = compared ? ` (${short((100 * (compared - wrong)) / compared)}% agree)` : "";
  return element("section", { id: "matrix", class: classes.length > 14 ? "wide" : classes.length > 4 ? "double" : "" },
    element("h2", {}, "Confusion matrix"),
    element("p", { class: "choices" }, "Rows", chooser("rows", 0), "Columns", chooser("across", 1),
      bar(["Differ", wrong, whereWrong], "", `${number(wrong)} of ${number(compared)} differ${share}`)),
    element("table", { class: classes.length > 4 ? "upright" : "" },
      element("tr", {}, element("td"), ...classes.map((name) => heading(name, "col"))),
      ...counts.map((row, y) => element("tr", {}, heading(classes[y], "row"), ...row.map((count, x) => cell(count, y, x))))),
    hidden > 0 && element("p", { class: "detail" }, `${number(hidden)} classes with fewer mistakes are not shown.`));
}

export async function showCharts(home) {
  const query = Object.fromEntries([...FILTERS, "rows", "across"].map((key) => [key, state(key)]));
  const key = JSON.stringify(query);
  if (home.dataset.key === key) return;
  home.dataset.key = key;
  if (!home.children.length) home.append(element("p", { class: "faint" }, "Reading the columns…"));
  const showAll = element("button", { onclick: () => setState(Object.fromEntries(FILTERS.map((name) => [name, ""]))) }, "Show all");
  const note = (...parts) => element("section", { class: "wide choices" }, ...parts, showAll);
  const charts = await ask("charts", query).catch((error) => ({ error }));
  if (home.dataset.key !== key) return;
  if (charts.error) return home.replaceChildren(note(charts.error.message));
  const filters = FILTERS.filter(state).map((name) => (name === "where" ? state(name) : `${name}: ${state(name)}`));
  // The class balance says the same as the labels' histogram, unless a filter is set.
  const histograms = charts.histograms.filter(({ name }) => filters.length || !["label", "box_labels"].includes(name));
  home.replaceChildren(...[
    filters.length && note(`The columns of the ${number(charts.records)} records with`, element("code", {}, filters.join(", "))),
    charts.matrix && matrix(charts.matrix),
    ...histograms.map(histogram),
  ].filter(Boolean));
}
