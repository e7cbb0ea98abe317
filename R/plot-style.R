# The look that all plots share.

# Okabe and Ito's palette, which suits every common colour blindness. Yellow is faint, so it is last.
.palette <- c(
  blue = "#0072B2",
  orange = "#E69F00",
  green = "#009E73",
  purple = "#CC79A7",
  sky = "#56B4E9",
  vermilion = "#D55E00",
  black = "#000000",
  yellow = "#F0E442"
)

.noValueColour <- "grey80"

# A longer legend would squeeze out the plot.
.mostInLegend <- 24L

.plotTheme <- function() {
  ggplot2::theme_bw() +
    ggplot2::theme(
      panel.grid.minor = ggplot2::element_blank(),
      panel.grid.major = ggplot2::element_line(colour = "grey94"),
      strip.background = ggplot2::element_rect(fill = "grey94"),
      plot.title.position = "plot",
      plot.caption = ggplot2::element_text(colour = "grey30")
    )
}

# The scale for these numbers or labels; NULL if there are none.
.colourScale <- function(values, aesthetics = "colour") {
  if (is.null(values)) {
    return(NULL)
  }
  if (is.numeric(values)) {
    return(ggplot2::scale_colour_viridis_c(aesthetics = aesthetics, na.value = .noValueColour))
  }
  n <- sum(!is.na(unique(values)))
  ggplot2::scale_colour_manual(
    values = if (n <= length(.palette)) unname(.palette) else grDevices::hcl.colors(n, "viridis"),
    aesthetics = aesthetics,
    na.value = .noValueColour,
    guide = if (n > .mostInLegend) "none" else "legend"
  )
}

# Blue below zero and red above.
.signedScale <- function(values) {
  ggplot2::scale_colour_gradient2(
    low = "#2166ac",
    mid = "#f7f0d8",
    high = "#b2182b",
    na.value = .noValueColour,
    limits = c(-1, 1) * max(abs(values), na.rm = TRUE)
  )
}

# Plain numbers, where ggplot2 would write 1e+03.
.logAxis <- function(axis) {
  scale <- switch(axis, x = ggplot2::scale_x_log10, y = ggplot2::scale_y_log10)
  scale(labels = function(breaks) vapply(breaks, .number, ""))
}

# Sentences under the plot, a line each; NULL ones are left out.
.caption <- function(...) ggplot2::labs(caption = if (length(c(...)) > 0L) paste(c(...), collapse = "\n"))
