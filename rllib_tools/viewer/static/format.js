// Numbers as text. Those that a double cannot hold arrive as text, and stay as they are.

export const ABSENT = "–";

export const exact = (value) => (Object.is(value, -0) ? "-0" : String(value ?? ABSENT));

/** For means and tables. It never drops a digit before the point. */
export function rounded(value) {
  if (typeof value !== "number") return exact(value);
  return String(Math.abs(value) >= 1e5 ? Math.round(value) : Number(value.toPrecision(5)));
}

/** Values that are all equal have no interval. */
export function interval(bounds, allEqual = false) {
  if (bounds) return `[${bounds.map(rounded).join(", ")}]`;
  return allEqual ? "all equal" : ABSENT;
}

export const count = (number) => number.toLocaleString("en");

export const toNumber = (value) =>
  typeof value === "string" ? Number(value.replace("inf", "Infinity")) : value;

/** For a POSIX shell. */
export const quoted = (text) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;

export function episodeName(episode) {
  const seed = episode.seed === null ? `id ${episode.key.slice(0, 8)}` : `seed ${episode.seed}`;
  const name = `${episode.trial}, iteration ${exact(episode.iteration)}, ${seed}`;
  return episode.incident ? `${name} (incident: ${episode.incident})` : name;
}
