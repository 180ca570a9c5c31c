import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./offline.js";

for (const colorScheme of ["light", "dark"]) {
  test(`a machine's rustdoc page holds its drawn diagram in the ${colorScheme} theme`, async (t) => {
    const within = process.env.DOCS;
    const page = await open(t, `${within}/refund/machine/struct.Refund.html`, { within, colorScheme });
    const diagram = page.locator("svg.machine-chart");
    const box = await diagram.boundingBox();
    assert.ok(box.width > 300 && box.height > 300, JSON.stringify(box));
    const names = await diagram.locator("[data-state] text").allTextContents();
    for (const name of ["Checking", "Deciding", "AwaitingSignOff", "Paid"]) {
      assert.ok(names.some((text) => text.includes(name)), `${name} is not in ${names}`);
    }
    assert.ok((await diagram.locator("[data-arm] path").count()) > 10);
    const style = (element, name) => element.evaluate((it, name) => getComputedStyle(it)[name], name);
    assert.equal(await style(diagram.locator(".paper"), "fill"), await style(page.locator("body"), "backgroundColor"));
  });
}
