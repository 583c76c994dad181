// A grid, or a table, that holds only the records on the screen.

import { showMistake } from "./columns.js";
import { ask, byId, element, number, picture, setState, state, tell, valueText } from "./common.js";
import { entryOf, isMarked, markButton, showLabel, toggleMark } from "./marks.js";

const PAGE = 40;
const MARGIN = 20, GAP = 14, TILE = 176, CAPTION = 46, LINE = 17, ROW = 32;
// Browsers cap an element's height, so a longer list scrolls in proportion.
const TALLEST = 8_000_000;

export class Grid {
  constructor(info) {
    this.isTable = !info.hasPictures;
    this.scroller = byId("scroller");
    this.pages = new Map();
    this.nodes = new Map();
    this.shown = [];
    this.total = this.top = this.selected = 0;
    if (this.isTable) {
      // A zero-width space lets a long name break between its words.
      const heading = (name) => element("span", { title: name }, name.replace(/[_/]/g, "$&\u200b"));
      const rest = `Open a record to see all ${number(info.fieldCount)} fields.`;
      if (info.fieldCount > info.columns.length) byId("table-head").append(element("p", { class: "faint" }, rest));
      byId("table-head").append(element("div", { class: "row" }, ...["record", ...info.columns].map(heading)));
      byId("table-head").hidden = false;
    }
    this.scroller.onscroll = () => this.onScroll();
    this.scroller.onkeydown = (event) => this.onKey(event);
    this.scroller.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    new ResizeObserver(() => this.draw()).observe(this.scroller);
  }

  async load(filters, shown) {
    const query = { ...filters, show: shown.join("\n") };
    const key = JSON.stringify(query);
    if (key === this.key) return;
    Object.assign(this, { key, query, shown, pages: new Map(), total: 0 });
    showMistake(null);
    byId("count").textContent = "Searching…";
    this.draw();
    const start = Number(state("at")) || 0;
    const page = await this.page(Math.floor(start / PAGE));
    if (key !== this.key) return;
    this.total = page.total;
    byId("count").textContent = `${number(page.total)} record${page.total === 1 ? "" : "s"}`;
    this.selected = Math.max(0, Math.min(start, this.total - 1));
    this.measure();
    this.scrollTo(Math.floor(this.selected / this.columns) * this.rowHeight);
  }

  page(at) {
    if (this.pages.size > 200) this.pages.clear();
    if (!this.pages.has(at)) {
      const failed = (error) => (error.span ? showMistake(error) : tell(error.message), { total: 0, items: [] });
      this.pages.set(at, ask("records", { ...this.query, offset: at * PAGE, limit: PAGE }).catch(failed));
    }
    return this.pages.get(at);
  }

  async item(position) {
    return (await this.page(Math.floor(position / PAGE))).items[position % PAGE];
  }

  measure() {
    const width = this.scroller.clientWidth - 2 * MARGIN;
    this.height = this.scroller.clientHeight;
    this.columns = this.isTable ? 1 : Math.max(1, Math.floor((width + GAP) / (TILE + GAP)));
    this.width = (width + GAP) / this.columns - GAP;
    this.rowHeight = this.isTable ? ROW : Math.round(this.width) + CAPTION + LINE * this.shown.length + GAP / 2;
    this.range = Math.max(0, Math.ceil(this.total / this.columns) * this.rowHeight - this.height);
    this.ratio = Math.max(1, this.range / TALLEST);
    byId("window").style.height = `${this.height}px`;
    byId("spacer").style.height = `${this.range / this.ratio}px`;
  }

  scrollTo(top) {
    this.top = Math.max(0, Math.min(top, this.range));
    this.scroller.scrollTop = this.top / this.ratio;
    this.ownScroll = this.scroller.scrollTop;
    this.moved();
  }

  onScroll() {
    if (this.scroller.scrollTop === this.ownScroll) return;
    this.ownScroll = null;
    this.top = Math.min(this.scroller.scrollTop * this.ratio, this.range);
    this.moved();
  }

  onWheel(event) {
    if (this.ratio === 1 || event.ctrlKey) return;
    event.preventDefault();
    this.scrollTo(this.top + event.deltaY * (event.deltaMode ? ROW : 1));
  }

  moved() {
    this.draw();
    clearTimeout(this.timer);
    const at = Math.round(this.top / this.rowHeight) * this.columns;
    this.timer = setTimeout(() => setState({ at: at || "" }, { quietly: true }), 150);
  }

  select(position) {
    this.selected = Math.max(0, Math.min(position, this.total - 1));
    const y = Math.floor(this.selected / this.columns) * this.rowHeight;
    this.scrollTo(Math.min(y, Math.max(this.top, y + this.rowHeight - this.height)));
  }

  async open(position, options) {
    this.select(position);
    const item = await this.item(this.selected);
    if (item) setState({ record: item.index }, options);
  }

  onKey(event) {
    const screen = Math.max(1, Math.floor(this.height / this.rowHeight)) * this.columns;
    const steps = {
      ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.columns, ArrowDown: this.columns,
      PageUp: -screen, PageDown: screen, Home: -Infinity, End: Infinity,
    };
    const from = this.nodes.has(this.selected) ? this.selected : Math.min(...this.nodes.keys());
    if (event.altKey || event.metaKey || event.target !== this.scroller) return;
    if (event.key === "Enter") this.open(from);
    else if (event.key === "x") this.item(from).then((item) => item && toggleMark(entryOf(item)));
    else if (event.key in steps) this.select(from + steps[event.key]);
    else return;
    event.preventDefault();
  }

  async fill(node, position) {
    // Rows that are only scrolled past are never asked for.
    if (!this.pages.has(Math.floor(position / PAGE))) await new Promise((go) => setTimeout(go, 60));
    const item = node.isConnected && (await this.item(position));
    if (!item || !node.isConnected) return;
    node.dataset.index = item.index;
    node.title = item.fault ?? [item.caption, item.text, item.name].filter(Boolean).join("\n");
    node.classList.toggle("marked", isMarked(item.index));
    node.classList.toggle("damaged", Boolean(item.fault));
    if (this.isTable) {
      const cell = (value) => element("span", { class: value === null ? "faint" : "" }, valueText(value));
      node.replaceChildren(...[item.index, ...(item.values ?? ["damaged"])].map(cell));
      return;
    }
    const lines = [item.caption, item.text, item.name, `#${item.index}`].filter(Boolean);
    // A caption without a label takes both lines.
    const texts = item.text && !item.caption
      ? [element("div", { class: "sentence" }, item.text)]
      : [element("div", { class: "line caption" }, lines[0]), element("div", { class: "line detail" }, lines[1] ?? "")];
    const value = (name, at) => element("div", { class: "line shown" },
      element("span", { class: "faint" }, name), element("span", { class: "line" }, item.shown?.[at] || "–"));
    node.replaceChildren(
      picture(item.index, devicePixelRatio > 1 ? 384 : 224, { fault: item.fault }),
      texts[0],
      ...this.shown.map(value),
      ...texts.slice(1),
      Object.assign(markButton(entryOf(item)), { tabIndex: -1 }),
    );
    showLabel(node);
  }

  draw() {
    if (!this.scroller.clientHeight) return;
    this.measure();
    const first = Math.floor(this.top / this.rowHeight) * this.columns;
    const end = Math.min(this.total, Math.ceil((this.top + this.height) / this.rowHeight) * this.columns);
    for (const [position, node] of this.nodes) {
      if (position >= first && position < end) continue;
      node.remove();
      this.nodes.delete(position);
    }
    for (let position = first; position < end; position++) {
      let node = this.nodes.get(position);
      if (!node) {
        const attributes = { id: `at-${position}`, role: "option", onclick: () => this.open(position) };
        node = this.isTable
          ? element("div", { ...attributes, class: "row" })
          : element("div", { ...attributes, class: "tile" }, element("div", { class: "frame" }));
        this.nodes.set(position, byId("window").appendChild(node));
        this.fill(node, position);
      }
      const x = MARGIN + (position % this.columns) * (this.width + GAP);
      const y = Math.floor(position / this.columns) * this.rowHeight - this.top;
      Object.assign(node.style, { width: `${this.width}px`, transform: `translate(${x}px, ${y}px)` });
      node.setAttribute("aria-selected", position === this.selected);
    }
    this.scroller.setAttribute("aria-activedescendant", `at-${this.selected}`);
  }
}
