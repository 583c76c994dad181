// One record: its picture and every field.

import { ask, byId, element, number, picture, setState, state, tell, toggleOverlays, valueText } from "./common.js";
import { entryOf, labelInput, markButton, toggleMark } from "./marks.js";
import { forgetZoom, makeZoomable } from "./zoom.js";

export async function showRecord(info, step) {
  const dialog = byId("record");
  const index = state("record");
  if (index === "") {
    forgetZoom();
    return dialog.close();
  }
  let record;
  try {
    record = await ask(`records/${Number.parseInt(index) || 0}`);
  } catch (error) {
    setState({ record: "" }, { quietly: true });
    dialog.close();
    return tell(error.message);
  }
  if (state("record") !== index) return;
  const close = () => setState({ record: "" });
  const title = [`Record ${number(record.index)}`, record.caption, record.name].filter(Boolean).join(" · ");
  const fields = record.fields.flatMap(({ key, kind, value }) => [
    element("dt", {}, key, element("span", { class: "faint" }, kind)),
    element("dd", {}, valueText(value)),
  ]);
  const place = element("div", { class: "faint" }, [record.split, record.place].filter(Boolean).join(" · "));
  const explain = (fault) => place.after(element("p", { class: "warning" }, fault));
  const stage = info.hasPictures && picture(record.index, 1024, { fault: record.fault, explain, className: "stage" });
  const zoom = stage ? makeZoomable(stage, record.index) : () => {};
  dialog.replaceChildren(
    element("div", { class: "bar" },
      element("h2", { id: "record-title", class: "line" }, title),
      info.canRelabel && !record.fault && labelInput(entryOf(record), record.caption),
      markButton(entryOf(record), "Mark as bad"),
      info.hasOverlays && element("button", { onclick: toggleOverlays, "aria-pressed": !state("plain") }, "Overlays"),
      stage && element("button", { onclick: () => zoom(0.5), "aria-label": "Zoom out" }, "−"),
      stage && element("button", { onclick: () => zoom(2), "aria-label": "Zoom in" }, "+"),
      element("button", { onclick: () => step(-1), "aria-label": "Previous" }, "←"),
      element("button", { onclick: () => step(1), "aria-label": "Next" }, "→"),
      element("button", { onclick: close, id: "close" }, "Close")),
    element("div", { class: "sides" },
      stage,
      element("div", { class: "facts", tabindex: 0 },
        record.text ? element("p", { id: "record-caption" }, record.text) : null,
        place,
        element("dl", {}, ...fields))));
  if (record.fault) explain(record.fault);
  dialog.oncancel = (event) => {
    event.preventDefault();
    close();
  };
  dialog.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
    if (event.key === "l" && byId("relabel")) {
      event.preventDefault();
      byId("relabel").select();
      byId("relabel").focus();
    }
    ({
      ArrowLeft: () => step(-1),
      ArrowRight: () => step(1),
      "+": () => zoom(2),
      "=": () => zoom(2),
      "-": () => zoom(0.5),
      x: () => toggleMark(entryOf(record)),
      v: toggleOverlays,
    })[event.key]?.();
  };
  if (!dialog.open) dialog.showModal();
  zoom(1);
  byId("close").focus();
}
