// The size and the speed of the HTML report. usage: node bench/html.js [LAUNCHES], after a build with the tests.
import { statSync } from "node:fs";
import { launchBrowser, report, synthesize } from "../tests/html/browser.js";

const RUNS = 5;
const LAUNCHES_PER_STEP = 15;
const launchCount = Number(process.argv[2] ?? 10e6);
const browser = await launchBrowser();

/** @param {number[]} values */
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/** @param {() => unknown} work */
async function secondsOf(work) {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}

/**
 * Seconds until the overview is painted, then until the timeline is, then for a step of zooming at its widest.
 * @param {string} address
 */
async function visit(address) {
  const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
  /** @param {string} selector */
  const painted = async (selector) => {
    await page.waitForFunction((wanted) => document.querySelector(wanted), selector);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  };
  const seconds = [
    await secondsOf(() => page.goto(address, { waitUntil: "commit" }).then(() => painted("#kernels td"))),
    await secondsOf(() => page.keyboard.press("3").then(() => painted(".ruler span"))),
    await secondsOf(() => page.press("canvas", "s").then(() => painted(".ruler span"))),
  ];
  await page.close();
  return seconds;
}

for (const [scene, count] of Object.entries({
  storm: launchCount,
  training: Math.ceil(launchCount / LAUNCHES_PER_STEP),
})) {
  const recording = synthesize(scene, count);
  let address = "";
  const writing = await secondsOf(() => (address = report(recording)));
  /** @type {number[][]} */
  const runs = [];
  while (runs.length < RUNS) runs.push(await visit(address));
  const [overview, timeline, zoom] = runs[0].map((_, i) => median(runs.map((run) => run[i])).toFixed(2));
  console.log(
    `${scene}: ${(statSync(new URL(address)).size / 1e6).toFixed(1)} MB, written in ${writing.toFixed(1)} s; ` +
      `overview ${overview} s, timeline ${timeline} s more, zoom ${zoom} s`,
  );
}
await browser.close();
