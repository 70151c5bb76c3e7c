const TYPING_MS = 250, SLOW_MS = 700, TIMEOUT_MS = 30000, RETRY_MS = 3000;
const LEAST_EFFECT = 0.05;  // in log-odds; a smaller one is not shown as a reason
const MOST_REASONS = 12;
const SURE = 0.5;  // the probability below which the page says "not sure", if no threshold is set

function percent(probability) {
  if (probability < 0.001) return "under 0.1%";
  return probability > 0.999 ? "over 99.9%" : `${(100 * probability).toFixed(1)}%`;
}

// The model and its fields.

let fieldNames = null;

function showModel(health) {
  document.title = `${health.run}: try a text`;
  byId("title").replaceChildren(wrapping(health.run));
  const classes = health.classes.toLocaleString("en");
  byId("about").textContent = `Type a text to see which of this model's ${classes} classes it gets.`;
  byId("failed-load").textContent = health.failed_load
    ? `A newer model could not be loaded, so this is the earlier one. ${health.failed_load.error}`
    : "";
  const names = JSON.stringify([health.feature_columns, health.graph]);
  if (names === fieldNames) return;
  fieldNames = names;
  const typed = typedCells();
  const field = (title, properties) => make("label", {className: "field"}, wrapping(title),
    make("input", {dir: "auto", autocapitalize: "off", ...properties}));
  byId("fields").replaceChildren(
    ...health.feature_columns.map(name => field(name, {name, className: "cell", value: typed.get(name) ?? ""})),
    ...(health.graph ? [field("Id in the graph (optional)", {id: "row-id"})] : []));
}

function typedCells() {
  return new Map([...document.querySelectorAll(".cell")].map(input => [input.name, input.value]));
}

// The answer.

// Returns the headline, the sentence under it, and the labels that count as given.
function verdict(found) {
  const {label, probability, name} = found.prediction;
  const bold = entry => make("b", {}, ...labelled(entry));
  const listed = label => found.classes.find(entry => entry.label === label);
  const guess = ["The best guess is ", ...labelled(found), `, at ${percent(found.probability)}`];
  const needed = found.threshold === null ? "." : `. A label needs ${percent(found.threshold)}.`;
  if (Array.isArray(label)) {
    if (!label.length) return [[found.given ? "Not sure." : "None of the classes."], [...guess, needed], []];
    const parts = label.flatMap(one => [", ", bold(listed(one))]).slice(1);
    return [parts, [`A text gets every class that reaches ${percent(found.threshold)}.`], label];
  }
  if (label === null || (found.threshold === null && probability < SURE)) {
    return [["Not sure."], [...guess, needed], []];
  }
  if (label !== found.label && probability > found.probability + 1e-6) {  // a node above the classes
    return [[bold({label, name})], [`${percent(probability)} likely. Not sure which class under it. `, ...guess, "."], []];
  }
  return [[bold(found)], [`${percent(probability)} likely.`], [found.label]];
}

function shaded(effect, largest, ...children) {
  const chip = make("span", {className: "chip"}, ...children);
  if (Math.abs(effect) >= LEAST_EFFECT) {
    const strength = 0.12 + 0.33 * Math.abs(effect) / largest;
    chip.style.background = `rgb(var(--${effect > 0 ? "for" : "against"}) / ${strength})`;
  }
  return chip;
}

const largestEffect = parts => Math.max(0.5, ...parts.map(({effect}) => Math.abs(effect)));

function showReasons(found) {
  const cells = found.columns.map(({column, value, effect}) => ({word: `${column}: ${shortened(value, 60)}`, effect}));
  const parts = [...(found.understood ? found.words : []), ...cells];
  parts.sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const rows = [["For:", 1], ["Against:", -1]].flatMap(([title, sign]) => {
    const chips = parts.filter(({effect}) => sign * effect >= LEAST_EFFECT).slice(0, MOST_REASONS)
      .map(({word, effect}) => shaded(effect, largestEffect(parts), wrapping(shortened(word, 100))));
    return chips.length ? [make("p", {className: "row"}, title, ...chips)] : [];
  });
  const note = rows.length
    ? "The strongest come first. Each was left out in turn, to see how the answer changes."
    : "No single word changes the answer.";
  byId("why").replaceChildren("Why ", wrapping(found.name || found.label), "?");
  byId("reasons").replaceChildren(...rows, make("small", {}, note));
}

function showNeighbours(neighbours) {
  const side = effect => Math.abs(effect) < LEAST_EFFECT ? "no effect" : effect > 0 ? "for" : "against";
  byId("graph").hidden = !neighbours.length;
  byId("neighbours").replaceChildren(...neighbours.map(({id, text, effect}) => make("li", {},
    make("span", {}, make("bdi", {}, shortened(text, 160)), make("small", {}, wrapping(id))),
    shaded(effect, largestEffect(neighbours), side(effect)))));
}

function showAnswer(found) {
  const otherEvidence = found.neighbours.length || found.columns.some(({effect}) => Math.abs(effect) >= LEAST_EFFECT);
  const guessing = !found.understood && !otherEvidence;
  const [headline, detail, given] = guessing
    ? [["Not sure: no word was understood."], ["The model has nothing to go by. Try other words."], []]
    : verdict(found);
  byId("headline").replaceChildren(...headline);
  byId("detail").replaceChildren(...detail);
  const unread = found.understood || guessing ? [] : ["No word was understood, so the answer goes by the other fields."];
  byId("warnings").replaceChildren(...[...unread, ...found.warnings].map(
    warning => make("p", {className: "notice warning"}, warning)));
  byId("evidence").hidden = guessing;
  byId("classes").replaceChildren(...found.classes.map(entry => make("li", {className: given.includes(entry.label) ? "given" : ""},
    make("span", {}, ...labelled(entry)),
    make("span", {className: "n"}, percent(entry.probability)),
    make("progress", {value: entry.probability, ariaHidden: "true"}))));
  showReasons(found);
  showNeighbours(found.neighbours);
}

// Talking to the server.

class Problem extends Error {}

async function ask(path, signal, body) {
  const post = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const response = await fetch(path, {signal, cache: "no-store", ...(body && post)});
  if (response.ok) return response.json();
  if (response.status === 413) throw new Problem("The text is too long for this server. Shorten it.");
  const {detail} = await response.json().catch(() => ({}));
  throw new Problem(detail ?? `The server failed, with status ${response.status}. Try again.`);
}

let turn = new AbortController(), timers = [];
const later = (action, ms) => timers.push(setTimeout(action, ms));

// Drops the request that is under way, which also stops the server's work on it.
function newTurn() {
  turn.abort();
  timers.splice(0).forEach(clearTimeout);
  return turn = new AbortController();
}

function finish({found = null, status = "", error = ""}) {
  newTurn();
  if (found) showAnswer(found);
  byId("result").hidden = !found;
  byId("result").ariaBusy = "false";
  byId("status").textContent = status;
  byId("error").textContent = error;
}

// Returns the body for /explain, or null if every field is empty.
function typedRow() {
  const text = byId("text").value, id = byId("row-id")?.value.trim(), cells = typedCells();
  if (![text, id ?? "", ...cells.values()].some(value => value.trim())) return null;
  return {text, columns: Object.fromEntries(cells), ...(id && {id})};
}

function showWaiting() {
  byId("result").ariaBusy = "true";
  byId("status").textContent = "Working…";
}

// Asks for the model's description, since it may have been replaced, and then for any answer.
async function update() {
  const {signal} = newTurn();
  if (typedRow()) showWaiting();
  later(() => { byId("result").hidden = true; }, SLOW_MS);
  later(() => failed(`The server did not answer within ${TIMEOUT_MS / 1000} seconds. Try again.`), TIMEOUT_MS);
  try {
    showModel(await ask("health", signal));
    const row = typedRow();
    finish({found: row && await ask("explain", signal, row)});
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Problem) failed(error.message);
    else failed("The server cannot be reached. Trying again…", true);
  }
}

// Until the page has had one description of the model, it always tries again by itself.
function failed(error, retry = fieldNames === null) {
  finish({error});
  if (retry) later(update, RETRY_MS);
}

document.addEventListener("submit", event => {
  event.preventDefault();
  if (typedRow()) return update();
  if (byId("error").textContent || fieldNames === null) update();
  else finish({});
  byId("status").textContent = "Type a text first.";
  byId("text").focus();
});

document.addEventListener("input", () => {
  newTurn();
  if (typedRow()) showWaiting();
  else finish({});
  later(update, TYPING_MS);
});

byId("text").addEventListener("keydown", event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  document.querySelector("form").requestSubmit();
});

update();
