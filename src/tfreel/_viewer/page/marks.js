// The records that a person has marked as bad or relabelled, and the file that tells `pack`.

import { byId, classNames, element, number } from "./common.js";

let marks = new Map();
let labels = new Map();
let storageKey = "";

export const isMarked = (index) => marks.has(index);
export const entryOf = (item) => ({ record: item.index, split: item.split, name: item.known });

export function showLabel(tile) {
  const label = labels.get(Number(tile.dataset.index))?.label;
  tile.classList.toggle("relabelled", Boolean(label));
  tile.querySelector(".new-label")?.remove();
  if (label) tile.querySelector(".frame")?.append(element("span", { class: "new-label line" }, `→ ${label}`));
}

// Whatever stands for a record has its index, and so shows its mark.
export function showMarks() {
  for (const node of document.querySelectorAll("[data-index]")) {
    const isOn = marks.has(Number(node.dataset.index));
    node.classList.toggle("marked", isOn);
    if (node.matches(".mark")) node.setAttribute("aria-pressed", isOn);
    else showLabel(node);
  }
  for (const button of document.querySelectorAll(".finding")) button.refresh();
  byId("marks").hidden = !marks.size && !labels.size;
  const counts = [[marks.size, "marked"], [labels.size, "relabelled"]].filter(([count]) => count);
  byId("marks-count").textContent = counts.map(([count, what]) => `${number(count)} ${what}`).join(", ");
}

function keep() {
  try {
    localStorage.setItem(storageKey, JSON.stringify([...marks]));
    localStorage.setItem(`labels${storageKey}`, JSON.stringify([...labels]));
  } catch {
    // Too many to outlast a reload. They can still be saved.
  }
  showMarks();
}

// A notebook's frame may be denied any storage.
function kept(key) {
  try {
    return new Map(JSON.parse(localStorage.getItem(key) ?? "[]"));
  } catch {
    return new Map();
  }
}

export function setMarks(entries, isOn) {
  for (const { record, split, name } of entries) {
    if (isOn) marks.set(record, { record, split, name });
    else marks.delete(record);
  }
  keep();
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

// `old` is the record's stored class. Choosing that, or nothing, takes the new label back.
export function labelInput(entry, old) {
  const input = element("input", { id: "relabel", list: "classes", placeholder: "New label (l)", "aria-label": "New label" });
  input.value = labels.get(entry.record)?.label ?? "";
  input.onfocus = classNames;
  input.onchange = async () => {
    const [names, typed] = [await classNames(), input.value.trim()];
    const starting = names.filter((name) => name.toLowerCase().startsWith(typed.toLowerCase()));
    const label = !typed || names.includes(typed) ? typed : starting.length === 1 ? starting[0] : null;
    input.setCustomValidity(label === null ? "Choose one of the dataset's classes." : "");
    if (!input.reportValidity()) return;
    if (label && label !== old) labels.set(entry.record, { ...entry, label });
    else labels.delete(entry.record);
    input.value = label;
    if (document.activeElement === input) byId("close").focus();
    keep();
  };
  return input;
}

function save(info) {
  const [exclude, relabel] = [marks, labels].map((own) => [...own.values()].sort((a, b) => a.record - b.record));
  const file = new Blob([JSON.stringify({ only_split: info.onlySplit, exclude, relabel }, null, 1)], { type: "application/json" });
  element("a", { href: URL.createObjectURL(file), download: "exclude.json" }).click();
}

export function startMarks(info) {
  storageKey = JSON.stringify([info.name, info.splits, info.fingerprint]);
  [marks, labels] = [kept(storageKey), kept(`labels${storageKey}`)];
  byId("marks-command").textContent = info.command;
  byId("marks-save").onclick = () => save(info);
  byId("marks-clear").onclick = () => {
    if (!confirm("Forget all the marks and new labels?")) return;
    labels.clear();
    setMarks([...marks.values()], false);
  };
  showMarks();
}
