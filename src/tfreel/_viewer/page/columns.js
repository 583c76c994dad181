// The controls that filter, sort and show columns.

import { byId, element, setState, state } from "./common.js";

const SHOWN_UNASKED = 3;
// An address that shows no column must differ from one that leaves the choice to the page.
const NONE = "\n";

const sortColumn = () => state("sort").replace(/^-/, "");

export function shownColumns(info) {
  const asked = state("show") ? state("show").split("\n") : [...info.added.slice(0, SHOWN_UNASKED), sortColumn()];
  return info.showable.filter((name) => asked.includes(name) && (state("show") || name !== "label"));
}

export function showMistake(error) {
  const [box, text] = [byId("mistake"), [...state("where")]];
  box.hidden = !error;
  byId("where").setAttribute("aria-invalid", Boolean(error));
  if (!error) return;
  const [before, wrong, after] = [[0, error.span[0]], error.span, [error.span[1]]].map((span) => text.slice(...span).join(""));
  box.replaceChildren(element("code", {}, before, element("mark", {}, wrong), after), error.message);
}

// A condition with `or` needs brackets before another one joins it.
export function narrow(condition) {
  const old = state("where").trim();
  const where = !old || old === condition ? condition : `${/\bor\b/.test(old) ? `(${old})` : old} and ${condition}`;
  setState({ view: "", at: "", where });
}

export function renderColumns(info) {
  byId("sort").value = sortColumn();
  byId("direction").hidden = !state("sort");
  byId("direction").textContent = state("sort").startsWith("-") ? "↓ Largest first" : "↑ Smallest first";
  const shown = shownColumns(info);
  for (const box of byId("show-choices").querySelectorAll("input")) box.checked = shown.includes(box.value);
}

export function startColumns(info) {
  const sortBy = (sort) => setState({ sort, seed: "", at: "" });
  const chosen = () => [...byId("show-choices").querySelectorAll(":checked")].map((box) => box.value);
  const onchange = () => setState({ show: chosen().join("\n") || NONE });
  byId("sort").append(...info.sortable.map((value) => element("option", { value }, `Sort by ${value}`)));
  byId("sort").onchange = () => sortBy(byId("sort").value && (info.added.includes(byId("sort").value) ? "-" : "") + byId("sort").value);
  byId("direction").onclick = () => sortBy(state("sort").startsWith("-") ? sortColumn() : `-${sortColumn()}`);
  byId("show-choices").append(
    ...info.showable.map((value) => element("label", {}, element("input", { type: "checkbox", value, onchange }), value)));
  byId("sort").hidden = !info.sortable.length;
  byId("condition").hidden = !info.showable.length;
  byId("show").hidden = !info.showable.length || !info.hasPictures;
  byId("where").placeholder = `Condition (f), such as: prediction != label and loss > 2.  Columns: ${info.showable.slice(0, 12).join(", ")}`;
  const leave = (event) => byId("show").contains(event.target) || (byId("show").open = false);
  for (const kind of ["click", "focusin"]) addEventListener(kind, leave);
}
