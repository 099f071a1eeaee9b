// Reads the format that column_encoding.py writes.

const ARRAY_TYPES = { uint32: Uint32Array, float64: Float64Array };
const COUNT_COLUMNS = ["support_count", "antecedent_count", "consequent_count", "baskets"];
const MEASURE_FORMULAS = {
  support: (count, _antecedent, _consequent, total) => count / total,
  confidence: (count, antecedent) => count / antecedent,
  lift: (count, antecedent, consequent, total) => (count * total) / (antecedent * consequent),
  leverage: (count, antecedent, consequent, total) =>
    (count * total - antecedent * consequent) / (total * total),
  conviction: (count, antecedent, consequent, total) =>
    (antecedent * (total - consequent)) / (total * (antecedent - count)),
};

/** Return the JSON header and the typed arrays, by name, that `base64Text` encodes. */
export async function decodePageData(base64Text) {
  const bytes = await inflateBase64(base64Text);
  let offset = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(4, offset)));
  const columns = {};
  for (const [name, type, length] of header.storedColumns) {
    columns[name] = mergeBytePlanes(bytes.subarray(offset), new ARRAY_TYPES[type](length));
    offset += columns[name].byteLength;
  }
  for (const [prefix, measure] of header.derivedColumns) {
    const [counts, antecedents, consequents, totals] = COUNT_COLUMNS.map((name) => columns[prefix + name]);
    const formula = MEASURE_FORMULAS[measure];
    columns[prefix + measure] = counts.map((count, row) =>
      formula(count, antecedents[row], consequents[row], totals[row]),
    );
  }
  return { header, columns };
}

async function inflateBase64(base64Text) {
  const binaryText = atob(base64Text);
  const compressed = new Uint8Array(binaryText.length);
  for (let index = 0; index < compressed.length; index++) compressed[index] = binaryText.charCodeAt(index);
  const stream = new Response(compressed).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function mergeBytePlanes(planes, values) {
  const [output, width, length] = [new Uint8Array(values.buffer), values.BYTES_PER_ELEMENT, values.length];
  for (let plane = 0; plane < width; plane++) {
    for (let index = 0; index < length; index++)
      output[index * width + plane] = planes[plane * length + index];
  }
  return values;
}
