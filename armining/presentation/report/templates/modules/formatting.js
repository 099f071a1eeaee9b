// Numbers as text, rounded like format_measure in formatting.py.

const createNumberFormat = (options) => new Intl.NumberFormat("en", { roundingMode: "halfEven", ...options });
const INTEGER_FORMAT = createNumberFormat({ maximumFractionDigits: 0 });
const ONE_DECIMAL_FORMAT = createNumberFormat({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const TWO_DECIMAL_FORMAT = createNumberFormat({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const SIGNIFICANT_FORMAT = createNumberFormat({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });

export function formatInteger(value) {
  return INTEGER_FORMAT.format(value);
}

export function formatCount(count, noun) {
  return `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Return `value` in `format`: boolean, integer, fraction or decimal. NaN stands for null. */
export function formatNumber(format, value) {
  if (Number.isNaN(value)) return "";
  if (format === "boolean") return value ? "yes" : "no";
  if (format === "integer" || !Number.isFinite(value)) return formatInteger(value);
  if (format === "fraction")
    return `${value >= 0.1 ? roundExactly(ONE_DECIMAL_FORMAT, 100 * value) : formatSignificant(100 * value)}%`;
  return Math.abs(value) >= 1 || value === 0
    ? roundExactly(TWO_DECIMAL_FORMAT, value)
    : formatSignificant(value);
}

/** Return the value of `rule` in a table column. A comparison has `baseline → current`. */
export function formatColumnValue({ members }, rule) {
  const texts = members.map(({ format, values }) => formatNumber(format, values[rule]));
  return texts.length === 1 ? texts[0] : texts.map((text) => text || "-").join(" → ");
}

/** Return the number that a reader sees for `value`: for a fraction, the percentage. */
export function getDisplayedNumber(format, value) {
  return format === "boolean" ? value : Number(formatNumber(format, value).replace(/[,%]/g, ""));
}

function formatSignificant(value) {
  if (value === 0 || Math.abs(value) >= 1e-4) return roundExactly(SIGNIFICANT_FORMAT, value);
  return value.toExponential(2).replace(/e-(\d)$/, "e-0$1");
}

/** Round the binary value, as Python does. Given a number, Intl would round its shortest decimal form. */
function roundExactly(numberFormat, value) {
  return numberFormat.format(value.toPrecision(40));
}
