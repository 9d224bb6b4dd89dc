// The fields as one spec, and errors back to their fields.

const valueAt = (spec, param) => param.split(".").reduce((part, name) => part?.[name], spec);

export function readSpec(fields) {
  const spec = {};
  for (const field of fields) {
    const [section, name] = field.param.split(".");
    const value = field.read();
    if (value === undefined) continue;
    spec[section] = name ? { ...spec[section], [name]: value } : value;
  }
  return spec;
}

export function writeSpec(fields, spec) {
  for (const field of fields) {
    const value = valueAt(spec, field.param);
    if (value == null) continue;
    field.write(value);
    if (field.read() !== undefined && String(field.read())) unfold(field);
  }
}

/** Returns false if no field is the one at fault. */
export function showAtField(fields, error) {
  const field =
    fields.find(({ param }) => param === error.param) ??
    fields.find(({ param }) => param.split(".").includes(error.param));
  if (!field) return false;
  unfold(field);
  field.showError(error);
  field.control.focus({ preventScroll: true });
  field.node.scrollIntoView({ block: "center" });
  return true;
}

function unfold(field) {
  field.node.closest("details")?.setAttribute("open", "");
}
