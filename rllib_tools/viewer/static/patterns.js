// The patterns of --keys, for the offline file. A test holds them to `matches` in naming.py.

/** Splits at spaces, except within quotes. */
export const splitPatterns = (text) =>
  [...text.matchAll(/"([^"]+)"|'([^']+)'|(\S+)/g)].map((found) => found[1] ?? found[2] ?? found[3]);

export function matches(pattern, name, multiAgent) {
  const parts = name.split("/");
  const forms = [name];
  if (multiAgent && parts.length > 2) forms.push(parts.toSpliced(1, 1).join("/"));
  const glob = new RegExp(`^${translated(pattern)}(/.*)?$`, "su");
  return forms.some((form) => `${form}/`.startsWith(`${pattern}/`) || glob.test(form));
}

const literal = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

function translated(pattern) {
  return pattern.replace(/\*+|\[(!?)((?<=!).[^\]]*|[^!][^\]]*)\]|./gsu, (token, not, members) => {
    if (members === undefined) return { "*": ".*", "?": "." }[token[0]] ?? literal(token);
    const items = members.replace(/(.)-(.)|./gsu, (item, low, high) => {
      if (low === undefined) return literal(item);
      return low <= high ? `${literal(low)}-${literal(high)}` : "";
    });
    return `[${not ? "^" : ""}${items}]`;
  });
}
