// The records that a person has marked as bad, and the file that lists them for `pack --exclude`.

import { byId, element, number } from "./common.js";

let marks = new Map();
let storageKey = "";

export const isMarked = (index) => marks.has(index);
export const entryOf = (item) => ({ record: item.index, split: item.split, name: item.known });

// Whatever stands for a record has its index, and so shows its mark.
export function showMarks() {
  for (const node of document.querySelectorAll("[data-index]")) {
    const isOn = marks.has(Number(node.dataset.index));
    node.classList.toggle("marked", isOn);
    if (node.matches(".mark")) node.setAttribute("aria-pressed", isOn);
  }
  for (const button of document.querySelectorAll(".finding")) button.refresh();
  byId("marks").hidden = !marks.size;
  byId("marks-count").textContent = `${number(marks.size)} marked`;
}

export function setMarks(entries, isOn) {
  for (const { record, split, name } of entries) {
    if (isOn) marks.set(record, { record, split, name });
    else marks.delete(record);
  }
  try {
    localStorage.setItem(storageKey, JSON.stringify([...marks]));
  } catch {
    // Too many to outlast a reload. They can still be saved.
  }
  showMarks();
}

export const toggleMark = (entry) => setMarks([entry], !marks.has(entry.record));

export function markButton(entry, text = "✕") {
  const onclick = (event) => {
    event.stopPropagation();
    toggleMark(entry);
  };
  const title = "Mark as bad (x)";
  const attributes = { class: "mark", "data-index": entry.record, title, "aria-label": title, onclick };
  return element("button", { ...attributes, "aria-pressed": marks.has(entry.record) }, text);
}

function save(info) {
  const exclude = [...marks.values()].sort((a, b) => a.record - b.record);
  const file = new Blob([JSON.stringify({ only_split: info.onlySplit, exclude }, null, 1)], { type: "application/json" });
  element("a", { href: URL.createObjectURL(file), download: "exclude.json" }).click();
}

export function startMarks(info) {
  storageKey = JSON.stringify([info.name, info.splits]);
  marks = new Map(JSON.parse(localStorage.getItem(storageKey) ?? "[]"));
  byId("marks-command").textContent = info.command;
  byId("marks-save").onclick = () => save(info);
  byId("marks-clear").onclick = () => confirm("Forget all the marks?") && setMarks([...marks.values()], false);
  showMarks();
}
