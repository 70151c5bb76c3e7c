// A box that finds any class by its name or code, and offers to add one that is missing.

class Picker {
  // It never offers the class `without`.
  constructor(id, onPick, without) {
    this.without = without;
    this.onPick = onPick;
    this.entries = [];
    this.fetches = 0;
    this.input = make("input", {dir: "auto", autocomplete: "off", placeholder: "Type to find a class", ariaLabel: "Find a class by its name or code"});
    this.list = make("ul", {className: "choices"});
    byId(id).className = "picker";
    setChildren(id, [this.input, this.list]);
    this.input.oninput = () => this.search();
    this.input.onkeydown = event => this.onKey(event);
  }

  // With `listsAll`, an empty box lists the classes by the alphabet.
  reset(listsAll) {
    this.listsAll = listsAll;
    this.input.value = "";
    this.entries = [];
    this.active = -1;
    this.draw();
    this.search();
  }

  search() {
    this.searching = this.fetch(this.input.value.trim(), ++this.fetches);
  }

  async fetch(typed, number) {
    let found = {classes: []};
    if (typed || this.listsAll) found = await ask(`classes?typed=${encodeURIComponent(typed)}`).catch(() => null);
    // What was typed stays, and is looked up when the server is back.
    if (!found) return void setTimeout(() => number === this.fetches && this.search(), RETRY_MS);
    if (number !== this.fetches) return;
    found.classes = found.classes.filter(entry => entry.label !== this.without);
    this.entries = [...found.classes, ...(typed && !found.exists ? [{label: typed, isNew: true}] : [])];
    // One Enter must not add a class that is only a typing error, so that line does not start active.
    this.active = typed && found.classes.length ? 0 : -1;
    this.shown = typed;
    this.draw();
  }

  draw() {
    this.list.replaceChildren(...this.entries.map((entry, place) => make("li", {}, make(
      "button",
      {className: place === this.active ? "active" : "", onclick: () => this.pick(entry)},
      entry.isNew ? make("span", {}, "Add the class “", wrapping(entry.label), "”") : described(entry),
    ))));
    this.list.querySelector(".active")?.scrollIntoView({block: "nearest"});
  }

  async onKey(event) {
    if (event.isComposing) return;
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key];
    if (step && this.entries.length) {
      event.preventDefault();
      this.active = Math.min(Math.max(this.active + step, 0), this.entries.length - 1);
      this.draw();
    } else if (event.key === "Escape") {
      this.reset(this.listsAll);
      this.input.blur();
    } else if (event.key === "Enter" && (this.input.value.trim() || this.active >= 0)) {
      event.stopPropagation();
      event.preventDefault();  // The same press must not also work a button that gets the focus next.
      const typed = this.input.value.trim();
      await this.searching;  // Quick fingers reach Enter before the matches have come.
      if (this.shown !== typed || this.input.value.trim() !== typed) return;
      if (this.entries[this.active]) return this.pick(this.entries[this.active]);
      this.active = this.entries.length - 1;  // A second Enter adds the class.
      this.draw();
    }
  }

  pick(entry) {
    if (entry.isNew) outbox.add("classes/add", {classes: {[entry.label]: ""}}, `the class ${entry.label}`);
    this.reset(this.listsAll);
    this.input.blur();
    this.onPick(entry);
  }
}
