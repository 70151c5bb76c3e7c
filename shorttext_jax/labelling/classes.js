// Adding, renaming, merging and retiring classes.

const classes = {
  fetches: 0,

  open() {
    this.list();
    if (!state.classes && !this.groups) this.findGroups(false);
  },

  draw() {
    byId("start").textContent = state.classes < 2 ? "It takes two classes to start. Add your own, or take some that the rows suggest." : "";
    byId("known").hidden = !state.classes;
    byId("class-count").textContent = counted(state.classes, "class", "classes");
  },

  async list() {
    const number = ++this.fetches;
    const found = await ask(`classes?as_a_list=true&typed=${encodeURIComponent(byId("class-filter").value)}`).catch(() => null);
    if (found && number === this.fetches) setChildren("class-list", found.classes.map(entry => this.line(entry)));
  },

  line(entry) {
    const name = names([entry]), rows = counted(entry.rows, "labelled row");
    const line = make("li", {});
    const button = (text, onclick) => make("button", {type: "button", onclick, ariaLabel: `${text} ${name}`}, text);
    const rest = () => line.replaceChildren(make(
      "div", {className: "row"},
      make("div", {className: "grow"}, described(entry), make("small", {}, rows)),
      make("div", {className: "row"}, button("Rename", rename), button("Merge", merge), button("Retire", retire)),
    ));
    const question = (text, ...controls) => {
      line.replaceChildren(make("p", {}, text), make("div", {className: "row"}, ...controls, make("button", {onclick: rest}, "Cancel")));
      line.querySelector("input, button").focus();
    };
    const sure = (text, verb, to, done) => question(text, make("button", {className: "primary", onclick: () => this.change(entry, to, done)}, verb));
    const merging = other => sure(`Merge “${name}” into “${names([other])}”? Its ${rows} will move there.`, "Yes, merge", other.label, `Merged “${name}” into “${names([other])}”.`);
    const rename = () => {
      const box = make("input", {className: "grow", value: entry.label, dir: "auto", required: true, ariaLabel: "New name"});
      const onsubmit = async event => {
        event.preventDefault();
        const to = box.value.trim(), found = await ask(`classes?typed=${encodeURIComponent(to)}`).catch(() => null);
        if (!found || !to) return;
        if (found.exists && found.exists !== entry.label) merging({label: found.exists});
        else this.change(entry, to);
      };
      question(`Rename “${name}”.`, make("form", {className: "row grow", onsubmit}, box, make("button", {className: "primary"}, "Save name")));
      box.select();
    };
    const merge = () => {
      const id = `merge-${randomName()}`;
      question(`Merge “${name}” into which class?`, make("div", {id, style: "width: 100%"}));
      new Picker(id, merging, entry.label).input.focus();
    };
    const retire = () => sure(`Retire “${name}”? Its ${rows} will be unlabelled. Adding the class again brings them back.`, "Yes, retire", "", `Retired “${name}”.`);
    rest();
    return line;
  },

  // `done` is the notice that offers to undo it.
  async change(entry, to, done) {
    const change = {old: entry.label, new: to}, about = `the change to ${names([entry])}`;
    const reply = await outbox.add("classes/change", change, about);
    const undo = () => outbox.add("classes/undo", change, `undoing ${about}`).then(() => this.changed());
    if (reply && done) notify(done, "good", ["Undo", undo]);
    this.changed();
    byId("class-filter").focus();
  },

  async add(added) {
    const reply = await outbox.add("classes/add", {classes: added}, `adding ${shortened(Object.keys(added).join(", "), 200)}`);
    await refresh();
    this.changed();
    return reply;
  },

  changed() {
    [cards.current, cards.ahead] = [null, []];  // Their suggestions are of the old classes.
    this.list();
  },

  async findGroups(afresh) {
    byId("find-groups").hidden = true;
    this.groups = [];
    this.groups = await fetchGroups(afresh, text => byId("groups-note").textContent = text);
    if (this.groups.length) byId("groups-note").textContent = "These are groups of like rows. Untick those that you do not want, and change any name. Two groups with one name become one class.";
    setChildren("groups", this.groups.map(group => make(
      "li", {},
      make("div", {className: "row"},
        make("input", {type: "checkbox", checked: !state.classes, ariaLabel: `Take ${group.name}`}),
        make("input", {className: "grow", value: group.name, dir: "auto", ariaLabel: "Name of the class"}),
        make("span", {className: "note"}, counted(group.size, "row"))),
      ...typicalRows(group),
    )));
    this.drawGroups();
  },

  takenGroups() {
    const taken = Object.create(null);
    [...byId("groups").children].forEach((line, place) => {
      const [tick, box] = line.querySelectorAll("input"), name = box.value.trim();
      if (tick.checked && name) taken[name] = `${taken[name] ?? ""} ${this.groups[place].description}`.trim().slice(0, 1500);
    });
    return taken;
  },

  drawGroups() {
    const count = Object.keys(this.takenGroups()).length;
    byId("take-groups").hidden = byId("untick-groups").hidden = !count;
    byId("take-groups").textContent = `Add ${counted(count, "class", "classes")}`;
    byId("find-groups").hidden = byId("groups").children.length > 0;
  },

  async takeGroups() {
    byId("take-groups").hidden = true;
    if (await this.add(this.takenGroups())) {
      setChildren("groups", []);
      byId("groups-note").textContent = "";
      if (state.classes > 1) showView("label");
    }
    this.drawGroups();
  },
};

byId("add-form").onsubmit = event => {
  event.preventDefault();
  classes.add({[byId("new-class").value.trim()]: byId("new-description").value});
  event.target.reset();
  byId("new-class").focus();
};
byId("class-filter").oninput = () => classes.list();
byId("find-groups").onclick = () => classes.findGroups(true);
byId("groups").oninput = () => classes.drawGroups();
byId("take-groups").onclick = () => classes.takeGroups();
byId("untick-groups").onclick = () => {
  for (const tick of byId("groups").querySelectorAll(":checked")) tick.checked = false;
  classes.drawGroups();
};
