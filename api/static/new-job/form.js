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

/** Whether a task, if it is known yet, has a use for a field. */
export function isUsedBy(declaration, param) {
  const [section, name] = param.split(".");
  return section !== "hyperparameters" || !declaration || declaration.settings.includes(name);
}

/** Returns false if no field is the one at fault. */
export function showAtField(fields, error) {
  const faulty = error.param?.replace(/^job\./, ""); // A sweep's spec holds the job's.
  const field =
    fields.find(({ param }) => param === faulty) ??
    fields.findLast(({ param }) => faulty?.startsWith(`${param}.`)) ??
    fields.find(({ param }) => param.split(".").includes(faulty));
  if (!field) return false;
  unfold(field);
  field.showError(error);
  field.control.focus({ preventScroll: true });
  field.node.scrollIntoView({ block: "center" });
  return true;
}

function unfold(field) {
  field.node.hidden = false;
  field.node.closest("details")?.setAttribute("open", "");
}
