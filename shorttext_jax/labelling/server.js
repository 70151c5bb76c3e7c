// Talking to the server, and the notices that every part of the page shows.

const TIMEOUT_MS = 20000, RETRY_MS = 2000;

let state = null;  // the latest answer of api/state

// The server has answered, and will not do what was asked. Any other error may pass.
class Refusal extends Error {}

const randomName = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const pause = ms => new Promise(resolve => setTimeout(resolve, ms));

async function send(path, body, timeout = TIMEOUT_MS) {
  const post = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  let response;
  try {
    response = await fetch(`api/${path}`, {...(body && post), signal: timeout ? AbortSignal.timeout(timeout) : null});
  } catch (error) {
    byId("offline").textContent = "The server cannot be reached. Your answers are kept in this browser, and will be saved when it is back.";
    throw error;
  }
  if (response.ok) {
    byId("offline").textContent = "";
    return response;
  }
  const {detail} = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : "The server could not read that. It may be too long.";
  if ([409, 413, 422].includes(response.status)) throw new Refusal(message);
  byId("offline").textContent = `${message} Your answers are kept in this browser until they can be saved.`;
  throw new Error(message);
}

const ask = async (path, body) => (await send(path, body)).json();

// Shows a message until it is closed. `action` is a button's text and what it does.
function notify(message, kind, action) {
  const notice = make("div", {className: `notice row ${kind}`}, make("span", {className: "grow"}, message));
  const button = (text, act) => make("button", {onclick() { notice.remove(); act?.(); }}, text);
  notice.append(...(action ? [button(...action)] : []), button("Close"));
  // Good news replaces the last, but a problem stays until someone has seen it.
  byId("notices").querySelector(".good")?.remove();
  byId("notices").append(notice);
}

function setChildren(id, children) {
  byId(id).replaceChildren(...children);
}

// A class's name, with its place in the tree, its description and its examples below it.
function described(entry) {
  const above = entry.path && !entry.label.includes(">") ? `In ${entry.path}` : "";
  const about = entry.is_node ? "A part of the tree, for a row whose exact class you do not know" : entry.description;
  const examples = (entry.examples ?? []).map(text => `“${text}”`).join("  ");
  const lines = [[above, about].filter(Boolean).join(". "), examples].filter(Boolean);
  return make("span", {}, ...labelled(entry), ...lines.map(line => make("small", {title: line, dir: "auto"}, line)));
}
