// Where the page's data comes from: the file itself, or else the server.

import { bundled } from "viewer/bundled.js";
import { byId } from "viewer/dom.js";
import { Unreachable } from "viewer/errors.js";

const FORBIDDEN = 403;
const BAD_GATEWAY = 502;
const token = new URLSearchParams(location.search).get("token") ?? "";

const data = JSON.parse(byId("data").textContent);

export const isServed = data === null;

/** How many questions have had no answer. */
export let numLost = 0;

/** The questions are the methods of `Answers` in answers.py. */
export const ask = isServed ? askServer : bundled(data);

async function askServer(question, given = {}) {
  const query = Object.entries(given).map(([name, value]) => [name, JSON.stringify(value)]);
  query.push(["token", token]);
  const response = await fetch(`api/${question}?${new URLSearchParams(query)}`).catch(lose);
  if (response.status >= BAD_GATEWAY) lose();
  if (response.status === FORBIDDEN)
    throw new Error("The server was started anew. Open the address that it printed.");
  if (!response.ok) throw new Error(`The server failed (${response.status}). See its terminal.`);
  const answer = await response.json().catch(lose);
  if (answer?.error) throw new Error(answer.error);
  return answer;
}

function lose() {
  numLost++;
  throw new Unreachable();
}
