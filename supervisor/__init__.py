"""The lifelong loop: mining, assessing, training and serving."""
