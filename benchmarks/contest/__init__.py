"""What the comparisons with other toolkits share: their set-up, and one clock for all."""
