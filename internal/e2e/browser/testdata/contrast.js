// Lists what falls short of WCAG AA: text below a contrast of 4.5, and the edges of fields below 3.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });

  // luminance paints colours over each other, so that the browser does the parsing and the blending.
  function luminance(colours) {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = Array.from(canvas.getImageData(0, 0, 1, 1).data, (byte) => linear(byte / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  }

  const backgrounds = (e) => (e ? [...backgrounds(e.parentElement), getComputedStyle(e).backgroundColor] : []);

  const poor = [];
  let checked = 0;
  function check(element, what, colour, least) {
    const behind = backgrounds(element);
    const [dark, light] = [luminance(behind), luminance([...behind, colour])].sort((a, b) => a - b);
    const contrast = (light + 0.05) / (dark + 0.05);
    checked++;
    if (contrast < least) poor.push(`${what} has a contrast of ${contrast.toFixed(2)}`);
  }

  for (const element of document.querySelectorAll('body *')) {
    if (!element.checkVisibility()) continue;
    const style = getComputedStyle(element);
    const text = [...element.childNodes].find((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    if (style.opacity !== '1') poor.push(`${element.tagName} is translucent, which this check cannot judge`);
    if (text) check(element, `"${text.data}"`, style.color, 4.5);
    if (element.placeholder) check(element, `"${element.placeholder}"`, getComputedStyle(element, '::placeholder').color, 4.5);
    if (element.matches('input:not([type=checkbox], [type=radio])')) check(element, 'the edge of a field', style.borderTopColor, 3);
  }
  return checked < 5 ? ['hardly anything was checked'] : [...new Set(poor)];
})();
