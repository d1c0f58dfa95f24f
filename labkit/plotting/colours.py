"""Okabe and Ito's palette, which stays distinct under the common forms of colour blindness."""

COLOURS = {
    "blue": "#0072B2",
    "orange": "#E69F00",
    "green": "#009E73",
    "purple": "#CC79A7",
    "grey": "#999999",
}
