// Goes through a login in Chromium, and prints what it saw as JSON.
// The arguments are Chromium's path, the authorization URL, and a page that frames it.
import { chromium } from "playwright-core";

const [executablePath, address, framing] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath,
  args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"],
});
const page = await browser.newPage({ colorScheme: "light" });

await page.goto(framing);
const framed = await page.frames()[1].locator("button").count();

await page.goto(address);
const text = await page.innerText("main");
const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
await page.click("button[value=allow]");
await page.click("button[value=alice]");
await page.waitForURL(/\/callback\?code=/);
console.log(JSON.stringify({ framed, text, background, url: page.url() }));
await browser.close();
