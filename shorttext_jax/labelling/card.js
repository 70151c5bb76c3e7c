// One row at a time. The next rows are fetched ahead, so a key never waits for the server.

const ROWS_AHEAD = 3, MOST_UNDOS = 50;
const WHY = {
  "informative": "The model would learn most from this row.",
  "audit": "A random row, to measure the model. It has no suggestions, so that they cannot sway you.",
  "likely wrong": "The model doubts this row's label.",
};

const cards = {
  tab: randomName(),
  doubts: false,  // whether the queue is that of likely wrong labels
  current: null,
  ahead: [],
  chosen: new Map(),  // the classes that are ticked, with several labels a row
  done: [],
  fetches: 0,

  open(doubts) {
    if (doubts !== this.doubts) [this.doubts, this.current, this.ahead] = [doubts, null, []];
    this.isEmpty = false;
    this.draw();
    this.fetch();
  },

  waitsForModel() {
    return state.learnt_version === null && state.classes > 1 && !this.doubts && !this.startsBlind;
  },

  // Replaces the rows ahead, since the model may have learnt something since they came.
  async fetch() {
    const number = ++this.fetches;
    if (this.waitsForModel()) return this.draw();
    const unsaved = outbox.waiting.filter(change => change.path === "answer").flatMap(({body}) => body.rows.map(row => [row, body.reason]));
    const held = [...unsaved, ...(this.current ? [[this.current.row, this.current.reason]] : [])];
    const reply = await ask("next", {tab: this.tab, held, count: ROWS_AHEAD, doubts: this.doubts}).catch(() => null);
    if (!reply || number !== this.fetches) return;
    this.ahead = reply.cards;
    this.isEmpty = !reply.cards.length;
    if (!this.current) this.show(this.ahead.shift());
  },

  show(card) {
    this.fetches++;  // A reply that is on its way does not know of this row.
    this.current = card ?? null;
    this.chosen = new Map(state.multi_label ? (card?.labels ?? []).map(entry => [entry.label, entry]) : []);
    cardPicker.reset(Boolean(card) && !card.suggestions.length);
    this.draw();
  },

  draw() {
    const card = this.current, last = this.done.at(-1);
    byId("card").hidden = !card;
    byId("skip").disabled = !card;
    byId("undo").disabled = !last;
    byId("last").textContent = last ? `Last: ${last.summary}` : "";
    byId("confirm").hidden = !(card && state.multi_label);
    byId("no-card").textContent = card ? "" : this.whyNone();
    byId("start-blind").hidden = Boolean(card) || !this.waitsForModel();
    if (!card) return;
    byId("why").replaceChildren(
      WHY[card.reason],
      ...(card.labels ? [" Now: ", make("b", {}, wrapping(names(card.labels)))] : []),
    );
    byId("text").textContent = card.text;
    byId("context").textContent = card.context;
    setChildren("columns", card.columns.flatMap(([name, cell]) => [make("span", {title: cell}, make("b", {}, wrapping(name)), " ", wrapping(shortened(cell, 200))), "\u2003"]));
    const others = [...this.chosen.values()].filter(entry => !card.suggestions.some(each => each.label === entry.label));
    this.offered = [...card.suggestions, ...others];
    setChildren("suggestions", this.offered.map((entry, place) => {
      const button = make("button", {onclick() { this.blur(); cards.take(entry); }}, make("kbd", {}, `${place + 1}`), described(entry));
      if (card.reason === "likely wrong" && !state.multi_label && place < 2) {
        button.lastChild.prepend(make("b", {}, entry.label === card.labels?.[0].label ? "Keep: " : "Change to: "));
      }
      if (state.multi_label) button.ariaPressed = this.chosen.has(entry.label);
      return make("li", {}, button);
    }));
    byId("confirm").replaceChildren(this.chosen.size ? `Save ${counted(this.chosen.size, "label")} ` : "None of the classes ", make("kbd", {}, this.chosen.size ? "Enter" : "0"));
  },

  whyNone() {
    if (this.waitsForModel()) return "The model is reading the rows, to suggest their classes. This takes under a minute.";
    if (!this.isEmpty) return "Fetching a row…";
    if (!this.doubts) return "No unlabelled row is left, apart from any that were skipped. Search finds those.";
    if (state.is_doubting || !state.is_trained) return "Looking for labels that may be wrong…";
    return "No label is in doubt, apart from any that were skipped.";
  },

  take(entry) {
    if (!state.multi_label) return this.answer([entry]);
    if (!this.chosen.delete(entry.label)) this.chosen.set(entry.label, entry);
    this.draw();
  },

  // `entries` are the row's classes, or null to skip it.
  answer(entries) {
    const card = this.current;
    if (!card) return;
    const summary = entries ? names(entries) : "skipped", about = `${summary}, for “${shortened(card.text, 80)}”`;
    const {request} = saveAnswer([card.row], entries, card, about);
    this.remember([...this.done, {request, card, summary: about}]);
    this.show(this.ahead.shift());
  },

  undo() {
    const last = this.done.at(-1);
    if (!last) return;
    this.remember(this.done.slice(0, -1));
    outbox.add("undo", {request: last.request}, `undoing ${last.summary}`);
    if (!last.card) return this.draw();  // It labelled many rows at once.
    if (this.current) this.ahead.unshift(this.current);
    this.show(last.card);
  },

  remember(done) {
    this.done = done.slice(-MOST_UNDOS);
    try {
      sessionStorage[`done ${state.store} ${rowsDigest}`] = JSON.stringify(this.done);
    } catch {
      // Without storage, undo only reaches back to the last reload.
    }
  },

  recall() {
    this.done = JSON.parse(sessionStorage[`done ${state.store} ${rowsDigest}`] ?? "[]");
  },

  onKey(event) {
    const box = cardPicker.input, isTyping = event.target === box && box.value !== "";
    const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey);
    if (isTyping || event.altKey || (!isUndo && (event.ctrlKey || event.metaKey))) return;
    const digit = event.target !== box && /^[1-9]$/.test(event.key) && this.current && this.offered[event.key - 1];
    const onButton = event.target.tagName === "BUTTON";
    let act = null;
    if (isUndo || event.key === "ArrowLeft") act = () => this.undo();
    else if (event.key === "ArrowRight") act = () => this.answer(null);
    else if (digit) act = () => this.take(digit);
    else if (state.multi_label && event.key === "Enter" && !onButton && this.chosen.size) act = () => this.answer([...this.chosen.values()]);
    else if (state.multi_label && event.key === "0" && event.target !== box && !this.chosen.size) act = () => this.answer([]);
    else if (event.key === "/" && event.target !== box) act = () => box.focus();
    else if (/^\S$/u.test(event.key) || ["Process", "Dead", "ArrowDown"].includes(event.key)) box.focus();
    if (!act) return;
    event.preventDefault();
    if (!event.repeat) act();  // A key that is held down must not label rows that nobody has read.
  },
};

const cardPicker = new Picker("card-picker", entry => cards.take(entry));
for (const [id, act] of Object.entries({
  undo: () => cards.undo(),
  skip: () => cards.answer(null),
  "start-blind": () => { cards.startsBlind = true; cards.fetch(); },
  confirm: () => cards.answer([...cards.chosen.values()]),
})) {
  byId(id).onclick = event => { event.currentTarget.blur(); act(); };
}
