// Package browser tests the admin page in Chromium, against a real Log.
//
// The tests use the browser that BROCK_CHROMIUM names, or else chromium, chromium-browser or
// google-chrome on the PATH. With none they skip, unless BROCK_REQUIRE_CHROMIUM is 1.
//
// To take the screenshot in the docs again:
//
//	go test ./browser -run Screenshot -screenshot ../../../docs/admin-page.png
package browser
