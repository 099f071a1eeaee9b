// The scatter plot. A click selects a rule, and a mouse drag sets the box filter.
import { SIDE_NAMES } from "./dataset.js";
import { getElement } from "./elements.js";
import { filterByBox } from "./filtering.js";
import { createScales, drawAxes } from "./scatter-axes.js";
import { colorValues, plotAxes } from "./scatter-data.js";
import { updateQuery, updateState } from "./store.js";
import { formatSide } from "./table-columns.js";

const MAX_CIRCLE_COUNT = 2000; // more rules are drawn as grid cells
const GRID_CELL_SIZE = 3;
const MIN_PLOT_WIDTH = 100;
const MIN_DRAG_DISTANCE = 5;
const MAX_CLICK_DISTANCE = 16;
const [xValues, yValues] = plotAxes.map(({ values }) => values);

export function renderScatterPlot(plottedRules, box, markedRule, colorScale) {
  const container = getElement("scatter");
  const canvas = container.querySelector("canvas");
  const { clientWidth: width, clientHeight: height } = container;
  if (width < MIN_PLOT_WIDTH) return; // as in a hidden frame; a resize renders the page again
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const [context, styles] = [canvas.getContext("2d"), getComputedStyle(container)];
  const [scales, rules] = [createScales(plottedRules, width, height), filterByBox(plottedRules, box)];
  context.scale(devicePixelRatio, devicePixelRatio);
  if (plottedRules.length) drawAxes(context, scales, styles);
  const usesCircles = plottedRules.length <= MAX_CIRCLE_COUNT;
  if (box) {
    const mutedScale = { colors: [styles.getPropertyValue("--border")], getColorIndex: () => 0 };
    drawPoints(context, plottedRules, scales, usesCircles, mutedScale);
  }
  drawPoints(context, rules, scales, usesCircles, colorScale);
  if (markedRule !== undefined) drawMarker(context, markedRule, scales, styles);
  const corners =
    box && [0, 1].map((index) => ({ x: scales.x.toPixel(box[index]), y: scales.y.toPixel(box[2 + index]) }));
  renderBox(corners);
  bindPointerEvents(container, rules, scales, corners);
}

/** Draw one point for each grid cell that contains some of `rules`, for the one with the highest colour value. */
function drawPoints(context, rules, { x, y }, usesCircles, { colors, getColorIndex }) {
  const cellSize = usesCircles ? 1 : GRID_CELL_SIZE;
  const columnCount = Math.ceil(x.end / cellSize) + 1;
  const rulesByCell = new Int32Array(columnCount * (Math.ceil(y.start / cellSize) + 1)).fill(-1);
  const occupiedCells = [];
  for (let index = 0; index < rules.length; index++) {
    const rule = rules[index];
    const cell =
      Math.round(y.toPixel(yValues[rule]) / cellSize) * columnCount +
      Math.round(x.toPixel(xValues[rule]) / cellSize);
    const otherRule = rulesByCell[cell];
    if (otherRule === -1) occupiedCells.push(cell);
    if (otherRule === -1 || colorValues[rule] > colorValues[otherRule]) rulesByCell[cell] = rule;
  }
  const cellsByColor = colors.map(() => []);
  for (const cell of occupiedCells) cellsByColor[getColorIndex(rulesByCell[cell])].push(cell);
  for (const [colorIndex, cells] of cellsByColor.entries()) {
    context.fillStyle = colors[colorIndex];
    for (const cell of cells) {
      const [left, top] = [(cell % columnCount) * cellSize, Math.floor(cell / columnCount) * cellSize];
      if (usesCircles) {
        context.beginPath();
        context.arc(left, top, 3.5, 0, 2 * Math.PI);
        context.fill();
      } else context.fillRect(left - 1, top - 1, cellSize, cellSize);
    }
  }
}

/** Draw a ring around `rule`, with an outline that separates it from dense points. */
function drawMarker(context, rule, { x, y }, styles) {
  context.beginPath();
  context.arc(x.toPixel(xValues[rule]), y.toPixel(yValues[rule]), 7.5, 0, 2 * Math.PI);
  for (const [property, lineWidth] of Object.entries({ "--surface": 5, "--accent": 2 })) {
    Object.assign(context, { strokeStyle: styles.getPropertyValue(property), lineWidth });
    context.stroke();
  }
}

function renderBox(corners) {
  getElement("scatter-box").hidden = !corners;
  if (!corners) return;
  const [a, b] = corners;
  const rectangle = {
    left: Math.min(a.x, b.x),
    top: Math.min(a.y, b.y),
    width: Math.abs(a.x - b.x),
    height: Math.abs(a.y - b.y),
  };
  for (const [name, pixels] of Object.entries(rectangle))
    getElement("scatter-box").style[name] = `${pixels}px`;
}

/** A touch never drags, so that a swipe scrolls the page. */
function bindPointerEvents(container, rules, scales, corners) {
  let start = null;
  const getPoint = ({ clientX, clientY }) => {
    const { left, top } = container.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  };
  const isDrag = (point) => Math.hypot(point.x - start.x, point.y - start.y) >= MIN_DRAG_DISTANCE;
  container.onpointerdown = (event) => {
    start = event.button === 0 ? getPoint(event) : null;
    if (start && event.pointerType === "mouse") container.setPointerCapture(event.pointerId);
  };
  container.onpointermove = (event) => {
    if (event.pointerType !== "mouse") return;
    const point = getPoint(event);
    if (start) return renderBox(isDrag(point) ? [start, point] : corners);
    const rule = findNearestRule(rules, scales, point);
    container.title = rule === null ? "" : SIDE_NAMES.map((side) => formatSide(rule, side)).join(" ⇒ ");
  };
  container.onpointercancel = () => {
    start = null;
  };
  container.onpointerup = (event) => {
    if (!start) return;
    const point = getPoint(event);
    if (!isDrag(point)) updateState({ rule: findNearestRule(rules, scales, point) });
    else if (event.pointerType === "mouse") updateQuery({ box: convertToBox(scales, start, point) });
    start = null;
  };
}

function convertToBox(scales, start, end) {
  const convertAxis = (axis) =>
    [start, end]
      .map((point) => Number(Math.max(0, Math.min(1, scales[axis].toValue(point[axis]))).toPrecision(4)))
      .sort((a, b) => a - b);
  return [...convertAxis("x"), ...convertAxis("y")];
}

function findNearestRule(rules, { x, y }, point) {
  let [nearestRule, minSquaredDistance] = [null, MAX_CLICK_DISTANCE ** 2];
  for (const rule of rules) {
    const squaredDistance =
      (x.toPixel(xValues[rule]) - point.x) ** 2 + (y.toPixel(yValues[rule]) - point.y) ** 2;
    if (squaredDistance < minSquaredDistance) [nearestRule, minSquaredDistance] = [rule, squaredDistance];
  }
  return nearestRule;
}
