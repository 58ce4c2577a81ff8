package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/testenv/workertest"
)

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the page in")

const desktop, phone = 1280, 375

// tab is one page.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func (b *tab) recordErrors() {
	b.evaluate(`(window.errors = [], ["error", "unhandledrejection", "securitypolicyviolation"].forEach((type) =>
		addEventListener(type, (event) => errors.push(event.error?.stack ?? event.reason?.stack ?? event.message ?? event.violatedDirective))))`)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// evaluate puts each of values into the script as a JavaScript literal.
func (b *tab) evaluate(script string, values ...any) string {
	b.t.Helper()
	literals := make([]any, len(values))
	for i, value := range values {
		literal, err := json.Marshal(value)
		require.NoError(b.t, err)
		literals[i] = literal
	}
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(script, literals...)+")"))
	require.NoError(b.t, err)
	return value
}

func (b *tab) resize(width int64) { b.do(chromedp.EmulateViewport(width, 760)) }

func (b *tab) visit(hash string) { b.evaluate("location.hash = %s", hash) }

func (b *tab) load(url string) { b.replacePage(chromedp.Navigate(url)) }
func (b *tab) reload()         { b.replacePage(chromedp.Reload()) }

func (b *tab) replacePage(how chromedp.Action[chromedp.Void]) {
	assert.Empty(b.t, b.evaluate("window.errors"))
	b.do(how)
	b.recordErrors()
}

// text joins that of all the elements that match.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return b.evaluate(`[...document.querySelectorAll(%s)].map((element) => element.innerText).join("\n")`, selector)
}

func (b *tab) count(selector string) string {
	b.t.Helper()
	return b.evaluate("document.querySelectorAll(%s).length", selector)
}

func (b *tab) value(name string) string {
	b.t.Helper()
	return b.evaluate("document.querySelector(%s).value", field(name))
}

func field(name string) string { return "[name=" + name + "]" }

func (b *tab) await(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		workertest.Await(b.t, selector+" says "+text, func() bool { return strings.Contains(b.text(selector), text) })
	}
}

func (b *tab) awaitGone(selector string) {
	b.t.Helper()
	workertest.Await(b.t, selector+" is gone", func() bool { return b.count(selector) == "0" })
}

func (b *tab) click(selector string) { b.t.Helper(); b.clickTimes(selector, 1) }

// clickTimes uses the mouse. If the page moves between aiming and clicking, the click is swallowed and tried again.
func (b *tab) clickTimes(selector string, times int) {
	b.t.Helper()
	workertest.Await(b.t, selector+" is clicked", func() bool {
		var x, y float64
		_, err := fmt.Sscan(b.evaluate(`(() => {
			const target = document.querySelector(%s + ":not([aria-disabled])");
			if (!target) return "";
			target.scrollIntoView({ block: "center" });
			window.hit = false;
			window.aim ??= (event) => (window.hit = window.target.contains(event.target)) || (event.preventDefault(), event.stopPropagation());
			window.target = target;
			addEventListener("click", aim, { capture: true, once: true });
			const { x, y, width, height } = target.getClientRects()[0];
			return [x + width / 2, y + height / 2].join(" ");
		})()`, selector), &x, &y)
		if err != nil {
			return false
		}
		b.do(chromedp.MouseClickXY(x, y))
		hit := b.evaluate("window.hit") == "true"
		for n := 2; hit && n <= times; n++ {
			b.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(n)))
		}
		return hit
	})
}

// fill replaces a field's text by typing.
func (b *tab) fill(name, text string) {
	b.t.Helper()
	workertest.Await(b.t, name+" has the focus", func() bool {
		return b.evaluate(`((field) => (field?.focus(), field?.select(), field === document.activeElement))(document.querySelector("dialog[open] " + %[1]s) ?? document.querySelector(%[1]s))`, field(name)) == "true"
	})
	b.press("\b" + text)
}

func (b *tab) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

func (b *tab) choose(name, value string) {
	b.t.Helper()
	workertest.Await(b.t, value+" is chosen", func() bool {
		return b.evaluate(`((select, value) => {
			if (![...select?.options ?? []].some((option) => option.value === value)) return false;
			select.value = value;
			return ["input", "change"].every((type) => select.dispatchEvent(new Event(type)));
		})(document.querySelector(%s), %s)`, "select"+field(name), value) == "true"
	})
}

// confirm waits for the dialog to offer an action, and takes it.
func (b *tab) confirm(action string) {
	b.t.Helper()
	b.await(".confirm:not([aria-disabled])", action)
	b.click(".confirm")
}

// failNextCall has one call of the API fail, as if the connection had dropped.
func (b *tab) failNextCall(name string) {
	b.t.Helper()
	b.evaluate(`((real) => window.fetch = (url, options) =>
		url === %s ? (window.fetch = real, Promise.reject(new TypeError())) : real(url, options))(fetch)`, "api/"+name)
}

func (b *tab) isFocused(selector string) bool {
	b.t.Helper()
	return b.evaluate("document.activeElement.matches(%s)", selector) == "true"
}

// tabTo presses Tab until the focus is on an element.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	workertest.Await(b.t, "Tab reaches "+selector, func() bool {
		b.press("\t")
		return b.isFocused(selector)
	})
}

// awaitRefresh returns once the page has been given a new snapshot.
func (b *tab) awaitRefresh() {
	b.t.Helper()
	b.evaluate(`import("./lib/live.js").then(({ live }) => Object.assign(window, { live, taken: live.taken }), window.live = null)`)
	workertest.Await(b.t, "the page refreshes", func() bool { return b.evaluate("window.live && live.taken !== taken") == "true" })
}

// inspect checks that the screen fits a phone, and saves its pictures if that was asked for.
func (b *tab) inspect(name string) {
	b.t.Helper()
	b.shoot(name)
	b.resize(phone)
	var outside string
	defer func() { assert.Empty(b.t, outside, "%s does not fit a phone", name) }()
	workertest.Await(b.t, name+" fits a phone", func() bool { // the map is laid out again after the resize
		outside = b.evaluate(`[...document.querySelectorAll("#app :not(.canvas, .canvas *)")]
			.filter((element) => ((box) => box.width > 0 && (box.left < 0 || box.right > %s + 0.5))(element.getBoundingClientRect()))
			.map((element) => element.tagName + "." + element.className)`, phone)
		return outside == ""
	})
	b.shoot(name + "-phone")
	b.resize(desktop)
}

func (b *tab) shoot(name string) {
	if *screenshots == "" {
		return
	}
	b.evaluate("scrollTo(0, 0)")
	shot := chromedp.FullScreenshot(100)
	if b.count("dialog[open]") != "0" { // which is placed by the window
		shot = chromedp.CaptureScreenshot()
	}
	picture, err := chromedp.Run(b.ctx, shot)
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}
