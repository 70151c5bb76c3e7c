// How good the model is, what it still needs, and the download.

const in100 = share => Math.round(100 * share);
const range = ({low, high}) => `${in100(low)} to ${in100(high)}`;

function drawProgress() {
  const {estimate, rounds} = state;
  const right = estimate && `The model gets about ${Math.min(in100(estimate.accuracy), 99)} rows in 100 right`;
  const reading = state.embedded < 1 ? ` Still reading the rows: ${in100(state.embedded)}%.` : "";
  byId("headline").textContent = `${state.labelled.toLocaleString("en")} of ${counted(state.rows, "row")} labelled.` + (estimate ? ` ${right} (${range(estimate)}).` : "") + reading;
  byId("estimate").textContent = estimate
    ? `${right}${state.multi_label ? ", with all their labels" : ""}. The true figure is very likely from ${range(estimate)}.`
    : "It is not yet known how often the model is right. That takes 20 random rows, and every fifth row that you are shown is one.";
  byId("outlook").textContent = state.outlook;
  byId("basis").textContent = [
    state.is_trained || state.classes < 2 ? "" : "These figures are being brought up to date with your latest labels.",
    state.basis.replace("It rests", "The estimate rests").replace("audit row", "random row"),
    state.skipped_audits ? `You skipped ${counted(state.skipped_audits, "random row")}. If those were hard, the estimate is too high.` : "",
    state.machine_labels,
  ].join(" ");
  byId("moved").hidden = rounds.length < 2;
  setChildren("history", rounds.map(round => make(
    "tr", {},
    make("td", {className: "n"}, round.labelled_rows.toLocaleString("en")),
    make("td", {style: "width: 50%"}, make("progress", {value: round.accuracy, ariaHidden: true})),
    make("td", {className: "n"}, `${in100(round.accuracy)}`),
    make("td", {className: "n"}, range(round)),
  )));
  byId("needy-note").textContent = state.needy_count
    ? `${counted(state.needy_count, "class has", "classes have")} fewer than three labelled rows. Choose one to look for its rows.`
    : state.classes ? "Every class has three labelled rows or more." : "There are no classes yet.";
  const needy = JSON.stringify(state.needy);
  if (needy === drawProgress.needy) return;  // Drawing the buttons again would take their focus.
  drawProgress.needy = needy;
  setChildren("needy", state.needy.map(entry => make("button", {onclick() {
    showView("search");
    search.start({query: {label: entry.label}, words: `that may be “${names([entry])}”`}, "");
  }}, wrapping(names([entry])), ` (${entry.rows})`)));
}

async function download(kind) {
  const buttons = document.querySelectorAll("[data-download]"), status = byId("download-status");
  for (const button of buttons) button.disabled = true;
  status.textContent = "Training on your latest labels, and labelling the other rows…";
  try {
    while (outbox.waiting.length) await pause(100);
    const file = await (await send(`download?kind=${kind}`, {}, null)).blob();
    const link = make("a", {href: URL.createObjectURL(file), download: `${state.run}-labelled.${kind}`});
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
    status.textContent = `Downloaded ${link.download}.`;
  } catch (error) {
    status.textContent = "";
    notify(`Nothing was downloaded. ${error instanceof Refusal ? error.message : "Try again."}`, "error");
  }
  for (const button of buttons) button.disabled = false;
}

for (const button of document.querySelectorAll("[data-download]")) button.onclick = () => download(button.dataset.download);
