title: Multi-omics cancer subtyping, put to the test
author: the CMGL book contributors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", ".*/**", "_build"]

execute:
  execute_notebooks: "off"  # papermill executes the chapters

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

bibtex_bibfiles: [book/references.bib]

sphinx:
  extra_extensions:
    [sphinx-mathjax-offline, sphinx.ext.autodoc, sphinx.ext.napoleon, cmgl_utils.reporting.search]
  recursive_update: true
  config:
    add_module_names: false
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    default_role: literal
    napoleon_attr_annotations: false
    napoleon_use_ivar: true
    toc_object_entries: false
    bibtex_reference_style: author_year
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js, search.js]
    smartquotes_action: qe  # no dashes, or the -- of an option would become one
    html_theme_options:
      navbar_persistent: []  # or there are two search boxes
    myst_heading_anchors: 3
    nitpick_ignore_regex: [[myst, "claim-.*"]]  # anchors in outputs, which MyST cannot see
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide
