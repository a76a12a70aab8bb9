// The page's own words, from the table in words.json. A language is added by adding its code to the table's rows.

const table = await (await fetch("/static/words.json")).json();

export const languages = table.languageName;
const wishes = [localStorage.getItem("language"), ...navigator.languages.map((tag) => tag.split("-")[0])];
export const language = wishes.find((code) => Object.hasOwn(languages, code ?? "")) ?? "en";
document.documentElement.lang = language;

const plurals = new Intl.PluralRules(language);
export const number = new Intl.NumberFormat(language, { maximumFractionDigits: 2 }).format;
export const percent = new Intl.NumberFormat(language, { style: "percent" }).format;

/** A row of the table with its `{gaps}` filled. Where it has plural forms, `n` chooses among them. */
export function t(key, values = {}) {
  let text = table[key][language] ?? table[key].en;
  if (typeof text !== "string") text = text[plurals.select(values.n)] ?? text.other;
  return text.replace(/\{(\w+)\}/g, (_, name) =>
    typeof values[name] === "number" ? number(values[name]) : values[name],
  );
}
