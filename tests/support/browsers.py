"""Opens pages in headless Chromium, and acts on them as a user would."""
import os

import pytest

from .tools import tool


def start_browser(home):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                 "--disable-background-networking", "--disable-component-update", "--disable-sync",
                 "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
                 "--disable-smooth-scrolling", "--window-size=1200,800", f"--user-data-dir={home}",
                 *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    return webdriver.Chrome(options=options,
                            service=webdriver.chrome.service.Service(tool("chromedriver")))


def find(browser, selector):
    return browser.find_element("css selector", selector)


def texts(browser, selector):
    """The text of each visible element that matches."""
    return browser.execute_script("""return [...document.querySelectorAll(arguments[0])]
        .filter(node => node.getClientRects().length)
        .map(node => (node.innerText ?? node.textContent).replace(/\\s+/g, " ").trim())
        """, selector)


def boxes(browser, graph="frames"):
    """A flame graph's visible boxes, by their full label."""
    found = browser.execute_script("""
        return [...document.getElementById(arguments[0]).children].map(box => {
            const rect = box.querySelector('rect');
            return [box.querySelector('title').textContent.replace(/: [^:]*$/, ''), {
                element: rect, width: rect.getBoundingClientRect().width,
                text: box.querySelector('text').textContent, fill: getComputedStyle(rect).fill}];
        });""", graph)
    return {label: box for label, box in found if box["width"]}


def shares(browser, graph="frames"):
    shown = boxes(browser, graph)
    return {label.split(" (")[0]: round(100 * box["width"] / shown["all"]["width"])
            for label, box in shown.items()}


def actions(browser):
    from selenium.webdriver import ActionChains
    return ActionChains(browser, duration=0)


def click(browser, target):
    """`target` is an element or a selector."""
    element = find(browser, target) if isinstance(target, str) else target
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    actions(browser).move_to_element(element).click().perform()


def press(browser, *keys):
    """Each key is a name such as ENTER or SHIFT+RIGHT, or else text to type."""
    from selenium.webdriver import Keys
    chain = actions(browser)
    for key in keys:
        *held, last = [getattr(Keys, name, name) if name.isupper() else name
                       for name in key.split("+")]
        for modifier in held:
            chain.key_down(modifier)
        chain.send_keys(last)
        for modifier in held:
            chain.key_up(modifier)
    chain.perform()


def choose(browser, selector, text):
    from selenium.webdriver.support.select import Select
    Select(find(browser, selector)).select_by_visible_text(text)


def console_messages(browser):
    return [entry["message"] for entry in browser.get_log("browser")]
