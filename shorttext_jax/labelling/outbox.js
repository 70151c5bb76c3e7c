// Every change waits in the browser's storage until the server has it on disk. The server takes a
// change only once, so it does no harm if two tabs send the same one.

const outbox = {
  waiting: [],
  isSending: false,
  onSaved: () => {},

  // Takes up what a closed or reloaded tab left unsaved.
  open() {
    this.prefix = `shorttext ${state.store} `;
    const keys = Object.keys(localStorage).filter(key => key.startsWith(this.prefix)).sort();
    this.waiting = keys.map(key => ({key, ...JSON.parse(localStorage[key])}));
    this.flush();
  },

  // `about` says in words what would be lost, if the server refuses the change.
  add(path, body, about) {
    this.time = Math.max(Date.now(), (this.time ?? 0) + 1);
    const key = `${this.prefix}${this.time} ${randomName()}`;
    try {
      localStorage[key] = JSON.stringify({path, body, about});
    } catch {
      // The storage is full or turned off. The tab still holds the change, and warns before it closes.
    }
    return new Promise(resolve => {
      this.waiting.push({key, path, body, about, resolve});
      this.flush();
    });
  },

  async flush() {
    this.show();
    if (this.isSending) return;
    this.isSending = true;
    while (this.waiting.length) {
      const change = this.waiting[0];
      let reply = null;
      try {
        reply = await ask(change.path, change.body);
      } catch (error) {
        if (!(error instanceof Refusal)) {
          await pause(RETRY_MS);
          continue;
        }
        notify(`Not saved: ${change.about}. ${error.message}`, "error");
      }
      this.waiting.shift();
      localStorage.removeItem(change.key);
      if (reply?.taken?.length) this.offerAgain(change, reply.taken);
      this.show();
      change.resolve?.(reply);
      if (!this.waiting.length) this.onSaved();
    }
    this.isSending = false;
  },

  offerAgain({body, about}, taken) {
    const theirs = taken.length > 1 ? `${taken.length} of those rows` : `it ${taken[0].labels.join(", ")}`;
    const mine = {...body, request: randomName(), rows: taken.map(each => each.row), seen: Number.MAX_SAFE_INTEGER};
    // Having seen the other label, the person no longer answers blind.
    mine.reason &&= "likely wrong";
    notify(`Not saved: ${about}. Someone else has just labelled ${theirs}.`, "warning", ["Use my label", () => this.add("answer", mine, about)]);
  },

  show() {
    const count = this.waiting.length;
    byId("saving").textContent = count ? `${counted(count, "change")} not saved yet` : "All saved";
    byId("saving").classList.toggle("unsaved", count > 0);
  },
};

addEventListener("beforeunload", event => {
  if (outbox.waiting.some(change => !(change.key in localStorage))) event.preventDefault();
});

const names = entries => entries.map(entry => entry.name || entry.label).join(", ") || "none of the classes";

// Saves `entries` as the labels of these rows, or null to skip them.
function saveAnswer(rows, entries, {reason, seen}, about) {
  const request = randomName(), labels = entries && entries.map(entry => entry.label);
  const saved = outbox.add("answer", {request, rows_digest: rowsDigest, rows, labels, reason, seen}, about);
  return {request, saved};
}
