// The episodes that lie on top of the open one. Each keeps its place, and so its colour.

import { getAll, set } from "viewer/address.js";

export function toggleOverlay(key) {
  const places = getAll("over");
  if (places.includes(key)) places[places.indexOf(key)] = "";
  else places[[...places, ""].indexOf("")] = key;
  while (places.at(-1) === "") places.pop();
  set({ over: places });
}
