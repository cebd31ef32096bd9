// Views describe elements with h, and render changes only what differs. So a poll leaves
// focus, scroll and selected text alone, and a string can only ever become a text node.

const SVG = 'http://www.w3.org/2000/svg';
// These props set what a user can edit, so they are applied only when they change.
const EDITED = { entered: 'value', ticked: 'checked' };
const drawn = new WeakMap(); // node → {key, props}

export const byId = (id) => document.getElementById(id);

// A child is an element, a string, a list of children, or nothing. Items of a list that can change need a key.
export const h = (tag, props, ...children) => ({ tag, props: props ?? {}, children });

export function render(parent, ...children) {
  const wanted = new Map(keyed(children, ''));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    update(node, key, child);
    // Moving the focused element would blur it, so those that it passes move instead.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function* keyed(children, path) {
  for (const [i, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${i}.`);
    else if (child) yield [`${path}${child.props?.key ?? i} ${child.tag}`, child];
  }
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode('');
  return tag === 'svg' || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, key, child) {
  const before = drawn.get(node)?.props;
  drawn.set(node, { key, props: child.props });
  if (!child.tag) {
    if (node.data !== child) node.data = child;
    return;
  }
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (name.startsWith('on') || name === 'checked' || name === 'indeterminate') node[name] = value;
    else if (name === 'key' || value === before?.[name]) continue;
    else if (name in EDITED) node[EDITED[name]] = value;
    else if (value === false || value === undefined) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
  }
  render(node, ...child.children);
}

// keepingPointer scrolls by as much as a change has moved the row under the pointer, so that a click hits what it was aimed at.
export function keepingPointer(change) {
  const row = matchMedia('(hover: hover)').matches && document.querySelector('main .records > li:hover');
  const before = row && row.getBoundingClientRect().top;
  change();
  if (row && row.isConnected) scrollBy(0, row.getBoundingClientRect().top - before);
}

// renderKeepingFocus keeps the keyboard's place if the focused element goes. The focus
// moves to the row that has taken the place of its row, or else to the nearest heading.
export function renderKeepingFocus(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : undefined;
  const section = focused?.closest('section');
  const row = focused?.closest('.records > li');
  const place = row && [...row.parentElement.children].indexOf(row);
  render(parent, ...children);
  if (!focused || focused.isConnected) return;
  const within = section?.isConnected ? section : parent;
  const rows = row ? within.querySelectorAll('.records summary') : [];
  (rows[Math.min(place, rows.length - 1)] ?? within.querySelector('h1, h2') ?? parent).focus({ preventScroll: true });
}
