// What the tab keeps across a reload. Each stream has its own, since an address can serve another later.

// The identity of the stream that this page shows, once the oracle has told it.
export let stream = null;

// Returns whether the tab showed another stream before.
export function belongTo(identity) {
  const before = sessionStorage.getItem("stream") ?? identity;
  sessionStorage.setItem("stream", (stream = identity));
  return before !== identity;
}

export const recall = (name) => JSON.parse(sessionStorage.getItem(`${name} of ${stream}`) ?? "[]");
export const keep = (name, list) => sessionStorage.setItem(`${name} of ${stream}`, JSON.stringify(list));

export const ofOtherStreams = (name) =>
  Object.entries(sessionStorage)
    .filter(([key]) => key.startsWith(`${name} of `) && key !== `${name} of ${stream}`)
    .flatMap(([, list]) => JSON.parse(list));
