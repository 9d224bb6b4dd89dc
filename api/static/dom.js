// All markup is built here, from nodes and text, so that users' text is never read as HTML.
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

// Replaces only the children that differ, which keeps the focus and any selection in the rest.
export function redraw(parent, ...children) {
  const wanted = present(children);
  const hadFocus = parent.contains(document.activeElement) && document.activeElement;
  wanted.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > wanted.length) parent.lastElementChild.remove();
  if (hadFocus?.id && !hadFocus.isConnected) document.getElementById(hadFocus.id)?.focus();
}

function present(children) {
  return children.flat().filter(Boolean);
}
