// The words of a line's text, and how they match the timed words that a model wrote there.

const graphemes = new Intl.Segmenter();
const MOST_PAIRS = 250_000;

/** Without what normalising undoes: capitals, spacing and sentence punctuation. */
export function bare(text) {
  return text
    .normalize("NFC")
    .toLowerCase()
    .replace(/[\p{Terminal_Punctuation}¿¡…"“”„«»()]/gu, "")
    .replace(/\s+/g, " ")
    .trim();
}

/** Each word of a line as {from, to} in the text, with `start` and `end` in seconds where they are known. */
export function tokens(line) {
  const found = [...line.text.matchAll(/\S+/g)].map(({ 0: text, index }) => ({
    text,
    from: index,
    to: index + text.length,
  }));
  if (!line.words.length || found.length * line.words.length > MOST_PAIRS) return found;
  const pairs = matches(
    found.map(({ text }) => bare(text)),
    line.words.map(([text]) => bare(text)),
  );
  let [last, time] = [-1, line.start];
  for (const [place, word] of [...pairs, [found.length, null]]) {
    const [, start, end, doubt] = line.words[word] ?? [null, line.end];
    // Corrected words share the time between their unchanged neighbours.
    const share = (start - time) / (place - last - 1);
    found.slice(last + 1, place).forEach((token, step) => {
      Object.assign(token, { start: time + step * share, end: time + (step + 1) * share });
    });
    if (word !== null) Object.assign(found[place], { start, end, doubt: doubt && line.state !== "checked" });
    [last, time] = [place, end];
  }
  return found;
}

/** The longest common subsequence, as pairs of places. */
function matches(left, right) {
  const best = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      best[i][j] = left[i] === right[j] ? best[i + 1][j + 1] + 1 : Math.max(best[i + 1][j], best[i][j + 1]);
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < left.length && j < right.length;) {
    if (left[i] === right[j]) pairs.push([i++, j++]);
    else if (best[i + 1][j] >= best[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}

export function doubts(line) {
  const possible = line.state !== "checked" && line.words.some(([, , , doubt]) => doubt);
  return possible ? tokens(line).filter((token) => token.doubt) : [];
}

/** The place at or before `place` that parts no letter from its marks. */
export const letterEdge = (text, place) => graphemes.segment(text).containing(place)?.index ?? text.length;

/** The time at which the text reaches `place`, from the words around it. Null if they have no times. */
export function timeAt(line, place) {
  const all = tokens(line).filter((token) => token.start !== undefined);
  const inside = all.find(({ from, to }) => from < place && place < to);
  if (inside) return inside.start + ((inside.end - inside.start) * (place - inside.from)) / (inside.to - inside.from);
  const [before, after] = [all.findLast(({ to }) => to <= place), all.find(({ from }) => from >= place)];
  return before && after ? (before.end + after.start) / 2 : null;
}

export function joined(left, right) {
  const unspaced = /[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]/u;
  const gap = left && right && !(unspaced.test([...left].at(-1)) && unspaced.test([...right][0])) ? " " : "";
  return left.trimEnd() + gap + right.trimStart();
}
