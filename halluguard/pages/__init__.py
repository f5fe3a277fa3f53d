"""Reports as HTML: a self-contained page for many answers, and a fragment for one."""

from halluguard.pages.writing import fragment, write_check_page, write_eval_page

__all__ = ["fragment", "write_check_page", "write_eval_page"]
