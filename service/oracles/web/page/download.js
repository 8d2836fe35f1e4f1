// The buttons that download the labelled file and its report. They show only where there is a file.

import { explain, send } from "./api.js";
import { button, el } from "./dom.js";

function nameOf(response) {
  const [, encoded, plain] = /filename(?:\*=utf-8''(.*)|="(.*)")/.exec(response.headers.get("Content-Disposition"));
  return plain ?? decodeURIComponent(encoded);
}

// A plain link could not carry the token.
async function download(what) {
  const response = await send(`download/${what}`, null, { signal: null });
  const link = el("a", { href: URL.createObjectURL(await response.blob()), download: nameOf(response) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function downloads() {
  const state = el("p", { class: "muted", role: "status" });
  const start = (what) => async () => {
    state.textContent = "Writing the file…";
    state.textContent = await download(what).then(() => "", (error) => `Not downloaded: ${explain(error)}`);
  };
  return el("div", { class: "downloads buttons" }, button("Download the file", start("file")), button("Download its report", start("report")), state);
}
