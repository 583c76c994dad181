// Charts of class balance and image sizes, and the audit's findings.

import { showCharts } from "./charts.js";
import { ask, byId, element, number, picture, setState, state, tell } from "./common.js";
import { isMarked, markButton, setMarks, showMarks } from "./marks.js";

const COLOURS = ["#4c7be0", "#e8a33d", "#3aa981", "#c75f9b", "#8a8f99"];
const MOST_BARS = 200;
const AUDITED_UNASKED = 20_000;

const colour = (at) => COLOURS[at % COLOURS.length];
const warnings = (texts) => texts.map((text) => element("p", { class: "warning" }, text));

const total = ([name, count]) =>
  element("div", {}, element("strong", {}, number(count)), element("span", { class: "faint" }, name));

const charts = element("div", { id: "charts" });

function classChart(classCounts) {
  const totals = new Map();
  classCounts.forEach(([, counts], split) => {
    for (const [name, count] of counts) {
      if (!totals.has(name)) totals.set(name, classCounts.map(() => 0));
      totals.get(name)[split] = count;
    }
  });
  if (!totals.size) return null;
  const sum = (counts) => counts.reduce((a, b) => a + b);
  const rows = [...totals].sort((a, b) => sum(b[1]) - sum(a[1]));
  const cells = rows.slice(0, MOST_BARS).flatMap(([name, counts]) => [
    element("span", { class: "line", title: name }, name),
    element("div", { class: "stack", onclick: () => setState({ view: "", at: "", class: name }) }, ...counts.map((count, split) => element("span", {
      title: `${classCounts[split][0]}: ${number(count)}`,
      style: { width: `${(100 * count) / sum(rows[0][1])}%`, background: colour(split) },
    }))),
    element("span", { class: "faint" }, number(sum(counts))),
  ]);
  const legend = classCounts.flatMap(([name], split) => [
    element("span", { class: "swatch", style: { background: colour(split) } }), name,
  ]);
  const rest = rows.length > MOST_BARS ? `, the largest ${MOST_BARS} shown` : "";
  return element("section", {},
    element("h2", {}, "Class balance"),
    element("p", { class: "faint" }, `${number(rows.length)} classes${rest}`, ...legend),
    element("div", { class: "bars", tabindex: 0 }, ...cells));
}

function sizeChart(title, examined, kinds, note) {
  if (!examined?.sizes.length) return null;
  const { sizes } = examined;
  const axis = (side) => {
    const most = Math.max(1, ...sizes.map((size) => size[side]));
    const unit = 10 ** Math.floor(Math.log10(most / 2));
    const step = Math.max(1, unit * Math.ceil(most / 4 / unit));
    return [0, 1, 2, 3, 4].map((tick) => tick * step);
  };
  const [heights, widths] = [axis(0), axis(1)];
  const x = (width) => 50 + (460 * width) / widths[4];
  const y = (height) => 270 - (250 * height) / heights[4];
  const counts = new Map();
  for (const size of sizes) counts.set(size.join("x"), (counts.get(size.join("x")) ?? 0) + 1);
  const dots = [...counts].map(([size, count]) => {
    const [height, width] = size.split("x");
    const dot = { cx: x(width), cy: y(height), r: 3 + 14 * Math.sqrt(count / sizes.length) };
    return element("circle", dot, element("title", {}, `${size}: ${number(count)}`));
  });
  const counted = Object.entries(kinds).map(([name, count]) => `${number(count)} ${name}`);
  return element("section", {},
    element("h2", {}, title),
    element("p", { class: "faint" }, `In ${number(examined.examined)} images examined: ${counted.join(", ")}`),
    element("svg", { viewBox: "0 0 530 305", role: "img", "aria-label": "Heights against widths" },
      ...heights.flatMap((tick) => [
        element("line", { x1: 50, x2: 510, y1: y(tick), y2: y(tick) }),
        element("text", { x: 44, y: y(tick) + 4, "text-anchor": "end" }, number(tick)),
      ]),
      ...widths.map((tick) => element("text", { x: x(tick), y: 286, "text-anchor": "middle" }, number(tick))),
      element("text", { x: 280, y: 302, "text-anchor": "middle" }, "width"),
      element("text", { x: 8, y: 9 }, "height"),
      ...dots),
    note && element("p", { class: "detail" }, note));
}

function member({ record, split, name, label, size }) {
  const opener = element("button", { onclick: () => setState({ record }), title: name },
    picture(record, 192, { lazy: true }),
    element("div", { class: "line caption" }, [split, label].filter(Boolean).join(" · ")),
    element("div", { class: "line detail" }, name),
    element("div", { class: "line detail" }, size));
  return element("div", { class: "member", "data-index": record }, opener, markButton({ record, split, name }));
}

function findingButton({ groups, spare }) {
  const text = groups[0].length > 1 ? "Mark all but the best copy of each" : "Mark all";
  const areMarked = () => spare.every(({ record }) => isMarked(record));
  const button = element("button", { class: "finding", onclick: () => setMarks(spare, !areMarked()) });
  button.refresh = () => (button.textContent = `${areMarked() ? "Unmark" : text} (${number(spare.length)})`);
  return button;
}

async function runAudit(section, shape) {
  const show = (...parts) => section.replaceChildren(element("h2", {}, "Audit"), ...parts);
  let audit;
  while ((audit = await ask("audit", { shape })).state === "running") {
    show(element("progress", { value: audit.done, max: audit.total }));
    await new Promise((go) => setTimeout(go, 300));
  }
  if (audit.error) return show(...warnings([audit.error]));
  show(
    element("p", {}, element("code", {}, audit.normalize)),
    ...warnings(audit.warnings),
    ...(audit.sections.length ? [] : [element("p", {}, "No duplicates, blank images or odd sizes.")]),
    ...audit.sections.flatMap((finding) => [
      element("h2", {}, finding.title),
      findingButton(finding),
      element("div", { class: "groups" },
        ...finding.groups.map((group) => element("div", { class: "group" }, ...group.map(member)))),
    ]));
  showMarks();
}

export async function showOverview(info) {
  const view = byId("overview");
  const shape = state("shape");
  showCharts(charts);
  if (view.dataset.shape === shape) return;
  view.dataset.shape = shape;
  view.replaceChildren(element("p", { class: "faint" }, "Counting…"));
  try {
    const overview = await ask("overview", { shape });
    if (view.dataset.shape !== shape) return;
    const audit = element("section", { class: "wide" }, element("h2", {}, "Audit"));
    audit.append(element("button", { onclick: () => runAudit(audit, shape) }, "Look for duplicates and leaks"));
    const splits = Object.entries(info.splits);
    const totals = [["records", info.records], ...(splits.length > 1 ? splits : [])].map(total);
    const summary = element("section", { class: "wide" },
      element("div", { class: "totals" }, ...totals), ...warnings(overview.warnings));
    const { classCounts, images, boxes } = overview;
    const sizes = [
      sizeChart("Image sizes", images, images?.formats),
      sizeChart("Box sizes", boxes, boxes?.bands, "As in COCO, small is under 32×32 pixels and large is from 96×96."),
    ];
    const parts = [summary, charts, classChart(classCounts), ...sizes, info.hasPictures && audit];
    view.replaceChildren(...parts.filter(Boolean));
    if (info.hasPictures && info.records <= AUDITED_UNASKED) await runAudit(audit, shape);
  } catch (error) {
    tell(error.message);
  }
}
