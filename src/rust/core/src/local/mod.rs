//! The posterior whose prior comes from each cell's neighbours.
