//! A library job's page, in a real browser. The command's tests have a monitor's.

use serde_json::json;
use tidewatch::connector::Secret;
use tidewatch_services::Browser;
use tidewatch_ui::Access;

use crate::shop::{MARKUP, Shop, TOKEN, eventually};

const ENTER: &str = Browser::ENTER;
const TAB: &str = Browser::TAB;

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn every_panel_fills_and_a_key_that_holds_markup_stays_text() {
    let shop = Shop::open(Access::default());
    let browser = Browser::open(&shop.url, 1280);
    let panels = [
        ("#phase", "Running"),
        ("#graph", "unpaid"),
        ("#workers", "Worker 1"),
        ("#partitions", "caught up"),
        ("#outcomes", MARKUP),
        ("#pending", "open orders 1"),
        ("#upcoming", "unpaid: 1 in steps of"),
        ("#checkpoint-size", "B"),
        ("#checkpoint-duration", "last "),
        ("#timeouts", &format!("{MARKUP} late")),
        ("#rejects", &format!("{MARKUP} bad has no limit")),
    ];
    panels.iter().for_each(|(panel, text)| _ = browser.sees(panel, text));
    assert_eq!(browser.text("#tabs") + &browser.text("#cases-view"), "");
    browser.press(&format!("/{MARKUP}{ENTER}"));
    browser.sees("#explained", MARKUP);
    browser.sees("#answer", "It is not due yet");
    browser.sees("#explanation code", "18446744073709551615");
    browser.screenshot("wide");
    let injected = "[window.pwned ?? null, document.querySelectorAll('main img, main script').length]";
    assert_eq!((browser.value(injected), browser.complaints()), (json!([null, 0]), json!([])));
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn on_a_narrow_screen_it_works_by_keyboard_and_in_the_dark() {
    let mut shop = Shop::open(Access::default());
    let browser = Browser::open(&shop.url, 360);
    let is_dark =
        || browser.value("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 100") == true;
    browser.sees("#timeouts", "late");
    assert!(!is_dark());
    browser.press(&format!("{}{ENTER}", TAB.repeat(3)));
    assert!(is_dark());
    browser.press(ENTER);
    assert!(!is_dark());
    browser.value("(localStorage.clear(), delete document.documentElement.dataset.theme)");
    browser.prefer("dark");
    assert!(is_dark());

    eventually(|| {
        browser.press(TAB);
        browser.value("document.activeElement.className") == "key"
    });
    // The page is renewed meanwhile, and must leave the focus where it is.
    let chart = browser.sees("#pending", "open orders");
    browser.until("#pending", |renewed| renewed != chart);
    browser.press(ENTER);
    browser.sees("#answer", "already closed");
    browser.screenshot("narrow");
    assert_eq!(browser.value("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.press(Browser::ESCAPE);
    assert_eq!(browser.value("document.getElementById('explanation').hidden"), true);
    shop.close();
    browser.sees("#phase", "Stopped");
    drop(shop);
    browser.sees("#trouble", "doesn’t answer");
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn a_page_with_a_token_asks_for_it_and_drops_its_error_at_once() {
    let shop = Shop::open(Access::default().with_token(Secret::new(TOKEN)));
    let browser = Browser::open(&shop.url, 800);
    browser.sees("#unlock", "needs its token");
    browser.press(&format!("wrong{ENTER}"));
    browser.sees("#unlock", "That token is wrong");
    assert_eq!(browser.value("document.getElementById('timeouts').textContent"), "");
    browser.press(&format!("{TOKEN}{ENTER}"));
    assert!(!browser.text("body").contains("That token is wrong"));
    browser.sees("#timeouts", "late");
}
