// What the HTML report shows of a program's steps.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { fixture, report, synthesize, textReport } from "./browser.js";
import {
  assertShows,
  assertTimelineHasEveryLaunch,
  check,
  chosen,
  mainCheck,
  open,
  page,
  press,
  reload,
  rowsOf,
  show,
  squeeze,
  sumSlices,
  textOf,
  view,
} from "./reader.js";

const GPT = fixture("gpt");
// A second of start-up, and then 30 steps of 100 µs. Step 27 also evaluates for 1 ms.
const loop = synthesize("loop"),
  loopPage = report(loop);

await mainCheck(
  "the first screen has the text report's step, verdict and anatomy, and says what is left out",
  async () => {
    const text = squeeze(textReport(GPT)),
      overview = squeeze(await open(report(GPT)));
    const [, count, median, busy] = text.match(/(\d+) steps of ([\d.]+ ms).*?GPU busy (\d+%)/) ?? [];
    assert.match(overview, new RegExp(`^${median} a step.*GPU busy ${busy} .*Steps ${count} `));
    const lines = [await textOf("#anatomy h2"), ...(await rowsOf("#anatomy tr", [1, 2, 3]))];
    assert.ok(lines.length > 2 && text.includes(lines.join(" ")), lines.join(" "));
    const leftOut = (await textOf("#scope")).match(/^The tables cover the \d+ steady steps\. (Left out: .*)/)?.[1];
    assert.ok(leftOut && text.includes(leftOut), leftOut);
    for (const selector of ["#anatomy", ".advice li"]) {
      const box = await page.locator(selector).first().boundingBox();
      assert.ok(box && box.y + box.height < 720, selector);
    }
  },
);

await check("the advice is the text report's, with or without steps, and leads to its kernel", async () => {
  for (const recording of [synthesize("variety", 4), GPT]) {
    const text = squeeze(textReport(recording));
    await open(report(recording));
    const pieces = await page.locator(".card > .advice li").allInnerTexts();
    assert.ok(pieces.length > 0);
    assert.equal(pieces.length, text.split("- Up to ").length - 1);
    for (const piece of pieces)
      assert.ok(text.replaceAll("`", "").includes(squeeze(piece.replace(/See \w+ [\w ]+$/, ""))), piece);
  }
  await open(report(synthesize("training")));
  await page.locator(".advice li", { hasText: "layer_norm" }).getByRole("link").first().click();
  assert.match(await textOf("dialog h2"), /^layer_norm/);
});

await check("start-up is out of the tables, has its own account, and is in the timeline", async () => {
  assert.match(await open(loopPage), /Start-up took 1.00 s: 999 ms before the first launch, then 1.00 ms of kernels/);
  assert.deepEqual(await rowsOf("#kernels tbody tr", [0, 2, 3]), [
    "forward 40.0 µs 1",
    "backward 30.0 µs 1",
    "update 20.0 µs 1",
  ]);
  await view.getByRole("link", { name: "See it in the timeline" }).click();
  await assertShows(0, 1000);
  await press("ArrowDown");
  assert.match(await chosen(), /^initialise.*not in the tables, which cover the 28 steady steps/s);
  await assertTimelineHasEveryLaunch(loop, loopPage);
});

await check("the strip gives a slow step's cause by pointer and by keys, and leads to it", async () => {
  await open(loopPage);
  const bars = page.locator(".strip a"),
    cause = /^Step 27, slow: 1.10 ms\n.*evaluate/;
  assert.equal(await bars.count(), 30);
  const colors = await bars.locator("span").evaluateAll((all) => all.map((one) => one.style.background));
  assert.equal(new Set([colors[0], colors[1], colors[26]]).size, 3);
  assert.equal(new Set(colors).size, 3);
  await bars.nth(26).hover();
  assert.match(await textOf("#tooltip"), cause);
  await page.mouse.move(0, 0);
  await bars.first().focus();
  await press("ArrowRight");
  assert.match(await textOf("#tooltip"), /^Step 2, steady: 100 µs/);
  await press("Shift+ArrowRight");
  assert.match(await textOf("#tooltip"), cause);
  await press("Enter");
  await assertShows(1002.6, 1003.7);
  await press("ArrowLeft", "ArrowRight");
  assert.match(await chosen(), /^Step 27, slow Duration 1.10 ms.*evaluate/);
  await reload();
  await assertShows(1002.6, 1003.7);
});

await check("the timeline opens on a typical step, and returns to it", async () => {
  await open(loopPage, "timeline");
  await assertShows(1000.1, 1000.2);
  await view.getByRole("button", { name: "Show all" }).click();
  await assertShows(0, 1004);
  await view.getByRole("button", { name: "Typical step" }).click();
  await assertShows(1000.1, 1000.2);
});

await check("--steps, --step-marker, --from and --to choose what is shown", async () => {
  assert.match(await open(report(loop, "--steps", "all")), /cover the whole run.*Total\s+Launches.*initialise/s);
  assert.match(await open(report(loop, "--steps", "27")), /cover step 27\..*evaluate/s);
  assert.deepEqual((await rowsOf("#kernels tbody tr", [0, 2, 3]))[0], "evaluate 1.00 ms 1");
  assert.equal(await page.locator(".strip a:not(.uncounted)").count(), 1);
  await show("timeline");
  await assertShows(1002.6, 1003.7);
  assert.match(await open(report(loop, "--step-marker", "backward")), /A step begins with "backward"/);
  const excerpt = await open(report(loop, "--from", "1000.5ms", "--to", "1002.5ms"));
  assert.match(excerpt, /cover the time chosen with --from and --to/);
  assert.doesNotMatch(excerpt, /Start-up/);
  assert.deepEqual((await rowsOf("#kernels tbody tr", [0, 2, 3]))[0], "forward 800 µs 20");
});

await check("a slow step is found among more steps than are listed, and a typical one keeps its detail", async () => {
  const address = report(synthesize("loop", 300000));
  assert.ok(statSync(new URL(address)).size < 1e6);
  assert.equal((await sumSlices(address, "steps"))[0], 300000);
  await open(address, "timeline");
  assert.doesNotMatch(await view.innerText(), /are joined/);
  await press("ArrowDown", "ArrowRight", "ArrowRight");
  assert.match(await chosen(), /^backward Duration 30.0 µs/);
  await show("overview");
  assert.ok((await page.locator(".strip a").count()) <= 256);
  await page.getByRole("link", { name: /^Step 270,000, slow: 1.10 ms.* 1 of them is slow/ }).click();
  await assertShows(27999.9, 28001);
  assert.match(await view.innerText(), /are joined/);
});

await check("a run without steps says so, and divides its whole time", async () => {
  const storm = synthesize("storm", 3000),
    overview = squeeze(await open(report(storm)));
  const [, duration, busy] = textReport(storm).match(/ in ([\d.]+ ms), GPU busy (\d+%)/) ?? [];
  assert.match(
    overview,
    new RegExp(
      `^${duration} from the first launch.*No steps: no pattern of launches looks like a step.* ${busy} kernels`,
    ),
  );
  assert.doesNotMatch(await show("timeline"), /step/i);
});
