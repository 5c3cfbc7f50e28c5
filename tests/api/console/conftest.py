from testsupport.browser import browser, page

__all__ = ["browser", "page"]
