// Finding rows by their words or by their group, and labelling many at once.

// Returns the groups of like rows, once the server has found them. `say` is told how that is going.
async function fetchGroups(afresh, say) {
  say("Looking for groups of like rows. This takes up to a minute…");
  for (;;) {
    const reply = await ask(`groups?afresh=${afresh}`, {}).catch(() => null);
    if (reply?.groups || reply?.problem) {
      say(reply.problem);
      return reply.groups ?? [];
    }
    afresh &&= !reply;
    await pause(500);
  }
}

const typicalRows = group => group.typical.slice(0, 3).map(text => make("small", {title: text, dir: "auto"}, `“${text}”`));

const search = {
  group: null,
  chosen: new Map(),
  fetches: 0,

  async run() {
    const number = ++this.fetches;
    const asked = new URLSearchParams({typed: byId("search-text").value, unlabelled: byId("search-unlabelled").checked, ...this.group?.query});
    const found = await ask(`search?${asked}`).catch(() => null);
    if (!found || number !== this.fetches) return;
    this.seen = found.seen;
    const where = this.group ? ` ${this.group.words}` : "";
    const more = found.count > found.rows.length ? ` These are the first ${found.rows.length}.` : "";
    byId("search-count").textContent = `Found ${counted(found.count, "row")}${where}.${more}`;
    setChildren("search-groups", []);
    setChildren("results", found.rows.map(({row, text, labels}) => make("li", {}, make(
      "label", {},
      // A label that someone has given is replaced only if its row is ticked by hand.
      make("input", {type: "checkbox", value: row, checked: !labels}),
      make("span", {}, make("bdi", {}, shortened(text, 300)), " ", ...(labels ? [make("span", {className: "chip"}, wrapping(names(labels)))] : [])),
    ))));
    byId("bulk").hidden = !found.rows.length;
    this.chosen.clear();
    bulkPicker.reset(false);
    this.draw();
  },

  ticked: () => [...byId("results").querySelectorAll(":checked")].map(box => Number(box.value)),

  draw() {
    const rows = counted(this.ticked().length, "ticked row");
    byId("bulk-title").textContent = `Label the ${rows}`;
    byId("bulk-confirm").hidden = !this.chosen.size;
    byId("bulk-confirm").disabled = !this.ticked().length;
    byId("bulk-confirm").replaceChildren("Label them ", wrapping(names([...this.chosen.values()])));
  },

  take(entry) {
    if (!state.multi_label) this.chosen.clear();
    if (!this.chosen.delete(entry.label)) this.chosen.set(entry.label, entry);
    this.draw();
    byId("bulk-confirm").focus();
  },

  async save() {
    const rows = this.ticked(), entries = [...this.chosen.values()], about = `${names(entries)}, for ${counted(rows.length, "row")}`;
    const {request, saved} = saveAnswer(rows, entries, {reason: "", seen: this.seen}, about);
    byId("bulk").hidden = true;
    const reply = await saved;
    if (reply) cards.remember([...cards.done, {request, summary: about}]);
    const undo = () => {
      cards.remember(cards.done.filter(done => done.request !== request));
      outbox.add("undo", {request}, `undoing ${about}`).then(() => this.run());
    };
    if (reply) notify(`Labelled ${counted(rows.length - reply.taken.length, "row")} ${names(entries)}.`, "good", ["Undo", undo]);
    this.run();
  },

  async showGroups() {
    byId("bulk").hidden = true;
    const groups = await fetchGroups(false, text => byId("search-count").textContent = text);
    setChildren("search-groups", groups.map((group, number) => make(
      "li", {className: "row"},
      make("span", {className: "grow"}, make("b", {}, wrapping(group.name)), ...typicalRows(group)),
      make("button", {onclick: () => this.start({query: {group: number}, words: `in the group “${group.name}”`}, "")}, `See ${counted(group.size, "row")}`),
    )));
  },

  start(group, typed) {
    this.group = group;
    byId("search-text").value = typed;
    this.run();
  },
};

const bulkPicker = new Picker("bulk-picker", entry => search.take(entry));
byId("search-form").onsubmit = event => { event.preventDefault(); search.start(null, byId("search-text").value); };
byId("search-unlabelled").onchange = () => search.run();
byId("show-groups").onclick = () => search.showGroups();
byId("results").onchange = () => search.draw();
byId("bulk-confirm").onclick = () => search.save();
