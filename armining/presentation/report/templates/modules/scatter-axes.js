// The scales and the grid of the scatter plot. Coordinates are CSS pixels.
import { isComparison } from "./dataset.js";
import { findRange } from "./lift-scale.js";
import { plotAxes } from "./scatter-data.js";

const PLOT_MARGINS = { left: 46, right: 14, top: 24, bottom: 38 };
const MIN_TICK_DISTANCE = 48;

/** Return the scales `x` and `y`. Support is logarithmic, and a comparison's axes span all confidences. */
export function createScales(rules, width, height) {
  const { left, right, top, bottom } = PLOT_MARGINS;
  const [xRange, yRange] = plotAxes.map(({ values }) => (isComparison ? [0, 1] : findRange(rules, values)));
  return {
    x: (isComparison ? createLinearScale : createLogarithmicScale)(...xRange, left, width - right),
    y: createLinearScale(...yRange, height - bottom, top),
  };
}

export function drawAxes(context, { x, y }, styles) {
  const formatTick = (value) => `${Number((100 * value).toPrecision(6))}%`;
  const drawText = (text, left, top, textAlign) => {
    Object.assign(context, { textAlign, fillStyle: styles.getPropertyValue("--muted") });
    context.fillText(text, left, top);
  };
  const drawGridLine = (...rectangle) => {
    context.fillStyle = styles.getPropertyValue("--border");
    context.fillRect(...rectangle.map(Math.round));
  };
  Object.assign(context, { font: `12px ${styles.fontFamily}`, textBaseline: "middle" });
  const listTicks = isComparison ? listLinearTicks : listLogarithmicTicks;
  let previousPixel = -Infinity;
  for (const value of listTicks(Math.max(0, x.toValue(x.start)), Math.min(1, x.toValue(x.end)))) {
    const pixel = x.toPixel(value);
    if (pixel - previousPixel < MIN_TICK_DISTANCE) continue;
    previousPixel = pixel;
    drawGridLine(pixel, y.end, 1, y.start - y.end);
    drawText(formatTick(value), pixel, y.start + 11, "center");
  }
  for (const value of listLinearTicks(Math.max(0, y.toValue(y.start)), Math.min(1, y.toValue(y.end)))) {
    drawGridLine(x.start, y.toPixel(value), x.end - x.start, 1);
    drawText(formatTick(value), x.start - 5, y.toPixel(value), "right");
  }
  drawText(
    `${plotAxes[0].heading}${isComparison ? "" : " (logarithmic)"}`,
    (x.start + x.end) / 2,
    y.start + 29,
    "center",
  );
  drawText(plotAxes[1].heading, 0, 8, "left");
  if (isComparison) drawDiagonal(context, { x, y }, styles);
}

/** Draw the line on which a rule's confidence is equal in both inputs. */
function drawDiagonal(context, { x, y }, styles) {
  context.strokeStyle = styles.getPropertyValue("--edge");
  context.beginPath();
  context.moveTo(x.toPixel(0), y.toPixel(0));
  context.lineTo(x.toPixel(1), y.toPixel(1));
  context.stroke();
}

function createLinearScale(min, max, start, end) {
  const padding = 0.04 * (max - min) || 0.05;
  const factor = (end - start) / (max - min + 2 * padding);
  return {
    start,
    end,
    toPixel: (value) => start + factor * (value - min + padding),
    toValue: (pixel) => min - padding + (pixel - start) / factor,
  };
}

function createLogarithmicScale(min, max, start, end) {
  const { toPixel, toValue } = createLinearScale(Math.log(min), Math.log(max), start, end);
  return {
    start,
    end,
    toPixel: (value) => toPixel(Math.log(Math.max(value, Number.MIN_VALUE))),
    toValue: (pixel) => Math.exp(toValue(pixel)),
  };
}

function listLogarithmicTicks(min, max) {
  if (max / min < 4) return listLinearTicks(min, max);
  const digits = max / min < 20 ? [1, 1.5, 2, 3, 5, 7] : [1, 2, 5];
  const ticks = [];
  for (let exponent = Math.floor(Math.log10(min)); exponent <= 0; exponent++)
    ticks.push(...digits.map((digit) => digit * 10 ** exponent));
  return ticks.filter((value) => value >= min && value <= max);
}

function listLinearTicks(min, max) {
  const minStep = (max - min) / 7;
  const step = [1, 2, 5, 10]
    .map((digit) => digit * 10 ** Math.floor(Math.log10(minStep)))
    .find((candidate) => candidate >= minStep);
  const first = Math.ceil(min / step);
  return Array.from(
    { length: Math.floor(max / step + 1e-9) - first + 1 },
    (_, index) => (first + index) * step,
  );
}
