// Connects the controls to the address, and the address to the views.

import { renderColumns, shownColumns, startColumns } from "./columns.js";
import { ask, byId, classNames, element, number, setState, state, tell, toggleOverlays } from "./common.js";
import { Grid } from "./grid.js";
import { startMarks } from "./marks.js";
import { showOverview } from "./overview.js";
import { showRecord } from "./record.js";

const info = await ask("info");
const grid = new Grid(info);
const FILTERS = { split: "split", class: "class", name: "search", shape: "shape", bands: "bands", where: "where" };

async function step(by) {
  const current = Number(state("record"));
  const isInGrid = (await grid.item(grid.selected))?.index === current;
  if (isInGrid) await grid.open(grid.selected + by, { quietly: true });
  else setState({ record: Math.max(0, Math.min(current + by, info.records - 1)) }, { quietly: true });
  render();
}

function render() {
  const isOverview = state("view") === "overview";
  const shape = state("shape") || info.shapes[0];
  tell("");
  byId("records").hidden = byId("filters").hidden = isOverview;
  byId("overview").hidden = !isOverview;
  byId("tab-records").setAttribute("aria-pressed", !isOverview);
  byId("tab-overview").setAttribute("aria-pressed", isOverview);
  byId("shuffle").setAttribute("aria-pressed", Boolean(state("seed")));
  byId("overlays").setAttribute("aria-pressed", !state("plain"));
  for (const [key, id] of Object.entries(FILTERS)) byId(id).value = key === "shape" ? shape ?? "" : state(key);
  for (const choice of byId("shape-choices").children) choice.setAttribute("aria-pressed", choice.value === shape);
  renderColumns(info);
  const query = Object.fromEntries([...Object.keys(FILTERS), "sort", "seed", "plain"].map((key) => [key, state(key)]));
  if (isOverview) showOverview(info);
  else grid.load(query, shownColumns(info));
  showRecord(info, step);
}

function jump() {
  const index = Number.parseInt(byId("jump").value.replace(/\D/g, ""));
  if (!(index < info.records)) return tell(`Records are numbered from 0 to ${number(info.records - 1)}.`);
  byId("jump").value = "";
  byId("scroller").focus();
  grid.key = null;
  setState({ split: "", class: "", name: "", where: "", sort: "", seed: "", at: index, record: index });
}

function onShortcut(event) {
  const isTyping = event.target.matches("input, select");
  if (isTyping && event.key === "Escape") byId("scroller").focus();
  if (isTyping || byId("record").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = {
    "/": () => byId("search").focus(),
    f: () => byId("where").focus(),
    g: () => byId("jump").focus(),
    s: () => byId("shuffle").click(),
    v: toggleOverlays,
    o: () => setState({ view: state("view") ? "" : "overview" }),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

document.title = `${info.name} · tfreel`;
byId("name").textContent = info.name;
for (const [name, count] of Object.entries(info.splits)) {
  byId("split").append(element("option", { value: name }, `${name} (${number(count)})`));
}
for (const shape of info.shapes) {
  const choose = () => setState({ shape });
  byId("shape-choices").append(element("button", { type: "button", value: shape, onclick: choose }, shape), " ");
}
byId("split").hidden = Object.keys(info.splits).length < 2;
byId("class").hidden = !info.hasLabels;
byId("search").hidden = !info.hasNames && !info.hasCaptions;
if (info.hasCaptions) byId("search").placeholder = byId("search").ariaLabel = "Name or caption (/)";
byId("overlays").hidden = !info.hasOverlays;
byId("overlays").onclick = toggleOverlays;
byId("bands").hidden = info.channels <= 3;
if (info.bands) byId("bands").placeholder = `Bands ${info.bands}`;
byId("shape-picker").hidden = !info.shapes.length;

for (const [key, id] of Object.entries(FILTERS)) {
  const apply = () => byId(id).value !== state(key) && setState({ [key]: byId(id).value, at: "" });
  byId(id).onchange = apply;
  byId(id).addEventListener("search", apply);
}
byId("class").onfocus = classNames;
byId("shuffle").onclick = () => setState({ seed: state("seed") ? "" : 1 + Math.floor(Math.random() * 1e6), sort: "", at: "" });
byId("jump").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  jump();
});
byId("filters").onsubmit = (event) => event.preventDefault();
byId("tab-records").onclick = () => setState({ view: "" });
byId("tab-overview").onclick = () => setState({ view: "overview" });
addEventListener("keydown", onShortcut);
addEventListener("popstate", render);
startColumns(info);
startMarks(info);
render();
byId("scroller").focus();
