"""The browser app of `allograph edit`: a thin server over the annotation model, and the page in `static/`."""
