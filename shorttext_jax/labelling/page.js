// Moving between the parts of the page, and keeping them up to date.

const POLL_MS = 1000;
const SECTIONS = {label: "card-view", check: "card-view", search: "search-view", classes: "classes-view", progress: "progress-view"};

let view = null, rowsDigest = null;
const showsCards = () => SECTIONS[view] === "card-view";

function showView(name) {
  view = name;
  for (const id of Object.values(SECTIONS)) byId(id).hidden = id !== SECTIONS[name];
  for (const button of document.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === name;
  byId("notices").querySelector(".good")?.remove();
  if (showsCards()) cards.open(name === "check");
  if (name === "classes") classes.open();
  if (name === "search") byId("search-text").focus();
}

async function refresh() {
  const before = state, latest = await ask("state").catch(() => null);
  if (!latest) return;
  state = latest;
  if (!before) start();
  if (state.rows_digest !== rowsDigest && !outbox.waiting.length) return location.reload();
  byId("problem").textContent = state.problem;
  drawProgress();
  classes.draw();
  if (!before || !showsCards()) return;
  if (!cards.current || before.learnt_version !== state.learnt_version || before.queue_version !== state.queue_version) cards.fetch();
}

function start() {
  rowsDigest = state.rows_digest;
  byId("run").textContent = state.run;
  document.title = `${state.run}: label rows`;
  outbox.onSaved = () => showsCards() && cards.fetch();
  outbox.open();
  cards.recall();
  showView(state.classes < 2 ? "classes" : "label");
}

async function poll() {
  for (;;) {
    await refresh();
    await pause(POLL_MS);
  }
}

for (const button of document.querySelectorAll("[data-view]")) {
  button.onclick = () => {
    if (SECTIONS[button.dataset.view] === "card-view") button.blur();  // so that Enter is free for labelling
    if (state) showView(button.dataset.view);
  };
}
addEventListener("keydown", event => showsCards() && cards.onKey(event));
history.replaceState(null, "", location.pathname);  // The token is in a cookie by now.
poll();
