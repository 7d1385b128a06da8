"""`history`: which release introduced, worsened, masked or fixed each divergence."""
