// Dropping erased instances from everything that holds one, whether it is on show or not.

import { pause, request } from "./api.js";

const EVERY_MS = 1500;

const holders = [];
const keyOf = ({ id, round }) => JSON.stringify([id, round]);

// `held()` lists things with an id and a round. `drop(isErased)` is called if any of them was erased.
export function onErasure(held, drop) {
  holders.push({ held, drop });
}

export async function followErasures() {
  for (;;) {
    await pause(EVERY_MS);
    const tickets = new Map(holders.flatMap(({ held }) => held()).map(({ id, round }) => [keyOf({ id, round }), { id, round }]));
    if (!tickets.size) continue;
    const reply = await request("erased", { held: [...tickets.values()] }).catch(() => null); // the session reports an outage
    const erased = new Set(reply?.erased.map(keyOf));
    const isErased = (each) => erased.has(keyOf(each));
    for (const { held, drop } of holders) if (held().some(isErased)) drop(isErased);
  }
}
