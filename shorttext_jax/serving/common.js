"use strict";

// What every page's script uses.

const byId = id => document.getElementById(id);

// Strings among the children become text nodes, so no text is ever read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Lets a label such as card_not_working wrap between its words.
function wrapping(text) {
  return make("bdi", {}, ...text.split(/(?<=[_/>.:|])/).flatMap(part => [part, make("wbr", {})]));
}

function labelled({label, name}) {
  if (!name || name === label) return [wrapping(label)];
  return [wrapping(name), " ", make("span", {className: "note"}, wrapping(label))];
}

function shortened(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most).join("")}…` : text;
}
