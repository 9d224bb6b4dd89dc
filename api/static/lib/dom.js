// All markup is built here, from nodes and text, so that users' text is never read as HTML.

const HANDLERS = ["onclick", "onchange"];
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]/g;

/** el("p.muted", { id: "x" }, "text", node). The attributes may be left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value === true) node.setAttribute(name, "");
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  if (classes.length) node.classList.add(...classes);
  node.append(...nodesOf(children));
  return node;
}

/** Makes `parent` hold the like of `children`, keeping the focus, selection and scrolling. */
export function redraw(parent, ...children) {
  const focused = document.activeElement;
  morphChildren(parent, nodesOf(children));
  // A node that moves among its siblings loses the focus.
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

export function setTitle(text) {
  document.title = `${printable(text)} · hubtune`;
}

/** Control characters and direction overrides are shown, as ␛ and the like. */
export function printable(text) {
  return text.replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : "\ufffd";
  });
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(printable(String(child)))));
}

function morphChildren(parent, wanted) {
  const wantedIds = new Set(wanted.map((node) => node.id));
  const byId = new Map();
  for (const child of [...parent.children].filter((each) => each.id)) {
    if (wantedIds.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const fresh of wanted) {
    const old = fresh.id ? byId.get(fresh.id) : !next?.id && next;
    const kept = old && old.nodeName === fresh.nodeName ? morph(old, fresh) : fresh;
    if (kept === next) next = next.nextSibling;
    else parent.insertBefore(kept, next);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function morph(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  if (old.type === "checkbox") old.checked = fresh.checked;
  morphChildren(old, [...fresh.childNodes]);
  return old;
}
